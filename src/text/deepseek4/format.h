// The pre-tokenizer and the chat formats of DeepSeek V4 and V4.1. docs/chat-format.md describes both.
#pragma once

#include "text/chat_format.h"
#include "text/deepseek4/markup.h"
#include "text/pretokenizer.h"

namespace tandem::text::deepseek4 {

void pretokenize(std::string_view text, const EmitPiece& emit);

enum class Model { V4, V41 };

class Format final : public ChatFormat {
public:
    explicit Format(Model model);

    [[nodiscard]] Prompt render(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint,
                                size_t max_tokens) const override;
    [[nodiscard]] std::unique_ptr<ReplyReader> make_reader(const Prompt& prompt, const std::vector<Tool>& tools,
                                                           std::vector<std::string> stops) const override;
    [[nodiscard]] grammar::CallSyntax add_calls(grammar::ReplyRules& rules,
                                                const Conversation& conversation) const override;
    [[nodiscard]] ReplyDefaults defaults(const Conversation& conversation, Checkpoint checkpoint) const override;

private:
    Model model_;
    const markup::CallTags& tags_;
};

}  // namespace tandem::text::deepseek4
