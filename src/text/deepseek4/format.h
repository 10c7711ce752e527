// The pre-tokenizer and the chat format of DeepSeek V4. docs/chat-format.md describes both.
#pragma once

#include "text/chat_format.h"
#include "text/pretokenizer.h"

namespace tandem::text::deepseek4 {

void pretokenize(std::string_view text, const EmitPiece& emit);

class Format final : public ChatFormat {
public:
    Format();

    [[nodiscard]] Prompt render(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint,
                                size_t max_tokens) const override;
    [[nodiscard]] std::unique_ptr<ReplyReader> make_reader(const Prompt& prompt, const std::vector<Tool>& tools,
                                                           std::vector<std::string> stops) const override;
    [[nodiscard]] grammar::CallSyntax add_calls(grammar::ReplyRules& rules,
                                                const Conversation& conversation) const override;
    [[nodiscard]] ReplyDefaults defaults(const Conversation& conversation, Checkpoint checkpoint) const override;
};

}  // namespace tandem::text::deepseek4
