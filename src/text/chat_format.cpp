#include "text/chat_format.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::text {

Prompt render_prompt(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint) {
    return render_prompt(tokenizer, conversation, checkpoint, SIZE_MAX);
}

Prompt render_prompt(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint,
                     size_t max_tokens) {
    Prompt prompt = tokenizer.chat_format().render(tokenizer, conversation, checkpoint, max_tokens);
    prompt.end_tokens = end_tokens(tokenizer);
    return prompt;
}

std::vector<Token> end_tokens(const Tokenizer& tokenizer) {
    std::vector<Token> tokens{tokenizer.eos()};
    for (const std::string_view spelling : tokenizer.chat_format().traits().end_tokens)
        tokens.push_back(tokenizer.added_token(spelling));
    return tokens;
}

bool add_bos(std::vector<Token>& ids, const Tokenizer& tokenizer) {
    const bool adds = tokenizer.starts_with_bos() && (ids.empty() || ids.front() != tokenizer.bos());
    if (adds) ids.insert(ids.begin(), tokenizer.bos());
    return adds;
}

RawPrompt raw_prompt(const Tokenizer& tokenizer, std::string_view text, size_t max_tokens) {
    RawPrompt prompt{tokenizer.encode(text, AddedTokens::Recognised, max_tokens)};
    if (prompt.ids.empty()) return {{tokenizer.bos()}, true};
    prompt.added_bos = add_bos(prompt.ids, tokenizer);
    return prompt;
}

RawPrompt infill_prompt(const Tokenizer& tokenizer, std::string_view prefix, std::string_view suffix,
                        size_t max_tokens) {
    RawPrompt prompt;
    const std::array<std::string_view, 3> texts{prefix, suffix, ""};
    for (size_t i = 0; i < texts.size(); ++i) {
        try {
            prompt.ids.push_back(tokenizer.added_token(tokenizer.chat_format().traits().infill_tokens[i]));
        } catch (const InputError&) {
            refuse("suffix is not supported: this model has no tokens for fill-in-the-middle");
        }
        std::ranges::copy(tokenizer.encode(texts[i], AddedTokens::Plain, max_tokens), std::back_inserter(prompt.ids));
    }
    prompt.added_bos = add_bos(prompt.ids, tokenizer);
    return prompt;
}

}  // namespace tandem::text
