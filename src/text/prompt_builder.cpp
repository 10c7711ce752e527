#include "text/prompt_builder.h"

#include <utility>
#include <vector>

namespace tandem::text {

PromptBuilder::PromptBuilder(const Tokenizer& tokenizer, std::initializer_list<std::string_view> control_tokens)
    : tokenizer_(tokenizer) {
    for (const std::string_view spelling : control_tokens) {
        control_tokens_.add(spelling, tokenizer.added_token(spelling));
    }
}

PromptBuilder& PromptBuilder::text(std::string_view text) {
    pending_ += text;
    return *this;
}

PromptBuilder& PromptBuilder::markup(std::string_view markup) {
    while (const auto match = control_tokens_.find(markup)) {
        text(markup.substr(0, match->offset)).token(match->token);
        markup.remove_prefix(match->offset + match->size);
    }
    return text(markup);
}

PromptBuilder& PromptBuilder::token(Token token) {
    encode_pending_text();
    prompt_.text += tokenizer_.bytes(token);
    prompt_.ids.push_back(token);
    return *this;
}

int PromptBuilder::boundary() {
    encode_pending_text();
    return static_cast<int>(prompt_.ids.size());
}

Prompt PromptBuilder::finish() {
    encode_pending_text();
    return std::exchange(prompt_, {});
}

void PromptBuilder::encode_pending_text() {
    const std::vector<Token> ids = tokenizer_.encode(pending_, AddedTokens::Plain);
    prompt_.ids.insert(prompt_.ids.end(), ids.begin(), ids.end());
    prompt_.text += pending_;
    pending_.clear();
}

}  // namespace tandem::text
