// What a chat reply must obey: a response format, forced and strict tool calls, and a thinking budget.
#pragma once

#include <memory>
#include <optional>

#include "tandem/base/export.h"
#include "tandem/text/conversation.h"
#include "tandem/text/guide.h"
#include "tandem/text/prompt.h"

namespace tandem::grammar {

struct ThinkingRules {
    std::optional<int> budget{};  // tokens of reasoning, after which its end is forced
    bool closes_on_end = false;   // an end token inside reasoning ends only the reasoning
};

// Indexes the vocabulary once. Threads may share one.
class TANDEM_API GuideMaker {
public:
    explicit GuideMaker(const text::Tokenizer& tokenizer);

    // Returns null if the reply is unconstrained. The guide also feeds the prompt's `after_reasoning`. Refuses a schema
    // with a feature that is not supported, and names it.
    [[nodiscard]] std::shared_ptr<text::Guide> make(const text::Conversation& conversation, const text::Prompt& prompt,
                                                    const ThinkingRules& thinking) const;

private:
    struct TANDEM_HIDDEN Tables;
    std::shared_ptr<const Tables> tables_;
};

}  // namespace tandem::grammar
