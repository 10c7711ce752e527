// Generated tokens, divided into reasoning and content as they arrive.
#pragma once

#include <string>

#include "text/detokenizer.h"
#include "text/tokenizer.h"

namespace tandem::text {

// New text of each kind, as valid UTF-8.
struct ReplyDelta {
    std::string reasoning;
    std::string content;
};

// Only the token </think> ends reasoning, never its spelling in ordinary tokens. Added tokens, EOS among them, are not
// shown. Nothing is trimmed, so a reply that is sent back renders as the text that was generated.
class ReplySplitter {
public:
    // `reasoning_open` is the prompt's.
    ReplySplitter(const Tokenizer& tokenizer, bool reasoning_open);

    [[nodiscard]] ReplyDelta push(Token token);

    // Ends the reply: U+FFFD if its last character is incomplete.
    [[nodiscard]] ReplyDelta finish();

    [[nodiscard]] bool reasoning_open() const { return reasoning_open_; }

private:
    [[nodiscard]] ReplyDelta as_current_kind(std::string text) const;

    Tokenizer tokenizer_;
    Detokenizer detokenizer_;
    Token think_close_;
    bool reasoning_open_;
};

}  // namespace tandem::text
