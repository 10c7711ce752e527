#include "text/chat_format.h"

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

}  // namespace tandem::text
