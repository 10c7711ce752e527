// Divides generated tokens into reasoning and content as they arrive.
#pragma once

#include <string>

#include "tandem/text/detokenizer.h"
#include "tandem/text/reply_parser.h"
#include "tandem/text/tokenizer.h"

namespace tandem::text {

// New text of each kind, as valid UTF-8.
struct ReplyDelta {
    std::string reasoning;
    std::string content;
};

// A ReplyParser for a conversation without tools or stop strings.
class ReplySplitter {
public:
    // `reasoning_open` is the prompt's.
    ReplySplitter(const Tokenizer& tokenizer, bool reasoning_open);

    [[nodiscard]] ReplyDelta push(Token token);

    // Ends the reply, and returns U+FFFD if its last character is incomplete.
    [[nodiscard]] ReplyDelta finish();

    [[nodiscard]] bool reasoning_open() const { return parser_.reasoning_open(); }

private:
    ReplyParser parser_;
};

}  // namespace tandem::text
