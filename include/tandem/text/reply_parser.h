// Parses generated tokens into reasoning, content and tool calls as they arrive. The rules are in docs/chat-format.md.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/text/conversation.h"
#include "tandem/text/prompt.h"

namespace tandem::text {

struct ReplyEvent {
    enum class Kind {
        Reasoning,
        Content,
        CallBegin,  // `text` is the whole name
        Arguments,  // more of the open call's JSON object. The pieces of a call that ends join to a whole one
        CallEnd,    // never comes for a call that was cut off
    };

    Kind kind;
    std::string text{};  // valid UTF-8, and empty only for CallEnd

    bool operator==(const ReplyEvent&) const = default;
};

// The joined text of the events does not depend on how the reply was cut into tokens.
class TANDEM_API ReplyParser {
public:
    // The prompt says where the reply starts: in reasoning, in content or inside a forced call. Without tools there
    // are no calls, and markup is text. Refuses an empty stop string.
    ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt, const std::vector<Tool>& tools,
                std::vector<std::string> stops);
    ReplyParser(const ReplyParser& other);
    ReplyParser(ReplyParser&&) noexcept;
    ReplyParser& operator=(ReplyParser other) noexcept;
    ~ReplyParser();

    // The end token may be pushed too.
    [[nodiscard]] std::vector<ReplyEvent> push(Token token);
    // Releases what was held back.
    [[nodiscard]] std::vector<ReplyEvent> finish();

    // Whether later tokens would be discarded: after a stop string, or the end of the calls.
    [[nodiscard]] bool done() const;
    [[nodiscard]] const std::optional<std::string>& matched_stop() const;
    [[nodiscard]] bool reasoning_open() const;
    // The count leaves out the token that ends the reasoning, and end tokens.
    [[nodiscard]] int reasoning_tokens() const;

private:
    struct TANDEM_HIDDEN State;
    std::unique_ptr<State> state_;
};

}  // namespace tandem::text
