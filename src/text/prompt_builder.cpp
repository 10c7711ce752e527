#include "text/prompt_builder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"

namespace tandem::text {

PromptBuilder::PromptBuilder(const Tokenizer& tokenizer, std::initializer_list<std::string_view> control_tokens,
                             size_t max_tokens)
    : tokenizer_(tokenizer), max_tokens_(max_tokens) {
    for (const std::string_view spelling : control_tokens) {
        control_tokens_.add(spelling, tokenizer.added_token(spelling));
    }
}

PromptBuilder& PromptBuilder::text(std::string_view text) {
    if (prompt_.text.size() + pending_.size() + text.size() > max_prompt_bytes)
        refuse("the prompt is larger than {}", format_bytes(max_prompt_bytes));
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
    if (prompt_.ids.size() == max_tokens_) throw TooManyTokens();
    prompt_.text += tokenizer_.bytes(token);
    prompt_.ids.push_back(token);
    return *this;
}

PromptBuilder& PromptBuilder::start_message() {
    pending_starts_.push_back(pending_.size());
    return *this;
}

Prompt PromptBuilder::finish() {
    encode_pending_text();
    return std::exchange(prompt_, {});
}

void PromptBuilder::encode_pending_text() {
    const std::vector<Token> ids = tokenizer_.encode(pending_, AddedTokens::Plain, max_tokens_ - prompt_.ids.size());
    size_t before = 0, bytes_before = 0;
    for (const size_t start : std::exchange(pending_starts_, {})) {
        while (before < ids.size() && bytes_before + tokenizer_.bytes(ids[before]).size() <= start)
            bytes_before += tokenizer_.bytes(ids[before++]).size();
        prompt_.message_starts.push_back(static_cast<int>(prompt_.ids.size() + before));
    }
    prompt_.ids.insert(prompt_.ids.end(), ids.begin(), ids.end());
    prompt_.text += pending_;
    pending_.clear();
}

void find_shared_start(Prompt& prompt, std::span<const Message* const> messages) {
    const auto instructs = [](const Message* message) {
        return message->role == Role::System || message->role == Role::Developer || message->from_developer;
    };
    std::vector<int>& starts = prompt.message_starts;
    starts.erase(starts.begin(), starts.begin() + (std::ranges::find_if_not(messages, instructs) - messages.begin()));
    prompt.system_length = starts.at(0);
}

}  // namespace tandem::text
