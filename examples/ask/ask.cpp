// Answers one message: ask MODEL MESSAGE
#include <tandem/tandem.h>

#include <algorithm>
#include <iostream>

using namespace tandem;

int main(int count, char** words) try {
    if (count != 3) throw InputError("usage: ask MODEL MESSAGE");
    const engine::ModelFile file(words[1]);
    const text::Tokenizer tokenizer = file.make_tokenizer();
    const text::Conversation conversation{.messages = {{text::Role::User, words[2]}}, .thinking = {.enabled = false}};
    const text::Prompt prompt = text::render_prompt(tokenizer, conversation, file.checkpoint());

    engine::Engine engine(file, {.draft = "ngram"});
    engine.load();

    text::Detokenizer detokenizer(tokenizer);
    const auto show = [&](text::Token token) {
        if (std::ranges::count(prompt.end_tokens, token) == 0) std::cout << detokenizer.push(token) << std::flush;
        return true;
    };
    engine.open_session().generate(
        prompt.ids,
        {.sampling = {.temperature = 0}, .max_tokens = 256, .on_token = show, .end_tokens = prompt.end_tokens});
    std::cout << detokenizer.finish() << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
