#include "models/deepseek4/synthetic/vocabulary.h"

#include <string>

#include "base/error.h"
#include "formats/gguf/container.h"
#include "formats/gguf/file.h"

namespace tandem::models::synthetic {
namespace {

constexpr int32_t kNormal = 1, kControl = 3, user_defined = 4;

struct ChatToken {
    uint32_t offset;
    const char* text;
    int32_t type;
};

constexpr ChatToken chat_tokens[] = {
    {3, "<｜User｜>", kControl},
    {4, "<｜Assistant｜>", kControl},
    {5, "<|EOT|>", kControl},
    {21, "<think>", user_defined},
    {22, "</think>", user_defined},
    {25, "｜DSML｜", user_defined},
    {28, "<｜latest_reminder｜>", kControl},
};

// For other programs that load the file. Plain turns only: no tools, no thinking mode.
constexpr std::string_view chat_template =
    "{{ bos_token }}{% for m in messages %}"
    "{% if m['role'] == 'user' %}{{ '<｜User｜>' + m['content'] }}"
    "{% elif m['role'] == 'assistant' %}{{ '<｜Assistant｜></think>' + m['content'] + eos_token }}"
    "{% else %}{{ m['content'] }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<｜Assistant｜></think>' }}{% endif %}";

// The printable bytes as themselves, then the code points that stand in for the other 68.
void add_bytes(std::vector<std::string>& tokens) {
    for (uint32_t code = 33; code < 256 + 68; ++code) {
        if ((code >= 127 && code <= 160) || code == 173) continue;
        tokens.push_back(code < 128
                             ? std::string(1, static_cast<char>(code))
                             : std::string{static_cast<char>(0xc0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
    }
}

// Strings of letters, shortest first, up to the id `end`. Returns the merges that make them.
std::vector<std::string> add_words(std::vector<std::string>& tokens, uint32_t end) {
    constexpr std::string_view kLetters = "etaoinshrdlcumwfgypbvkjxqz";
    std::vector<std::string> merges, stems = {"Ġ"};
    for (const char letter : kLetters) stems.emplace_back(1, letter);
    for (size_t i = 0; tokens.size() < end; ++i) {
        const std::string stem = stems[i / kLetters.size()];
        const char letter = kLetters[i % kLetters.size()];
        merges.push_back(stem + ' ' + letter);
        tokens.push_back(stem + letter);
        stems.push_back(tokens.back());
    }
    return merges;
}

template <class Integer>
std::vector<bool> find_special(const std::vector<Integer>& types) {
    std::vector<bool> special(types.size());
    for (size_t i = 0; i < types.size(); ++i) special[i] = types[i] != kNormal;
    return special;
}

}  // namespace

Vocabulary make_vocabulary(uint32_t size) {
    const bool real = size == 129280;
    const uint32_t first_added = real ? 128000 : size - 32;
    const uint32_t first_chat = real ? 128800 : first_added;

    std::vector<std::string> tokens = {"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜▁pad▁｜>"};
    std::vector<int32_t> types(tokens.size(), kControl);
    add_bytes(tokens);
    const std::vector<std::string> merges = add_words(tokens, first_added);
    types.resize(first_added, kNormal);
    while (tokens.size() < size) tokens.push_back(fmt::format("<｜place▁holder▁no▁{}｜>", tokens.size() - first_added));
    types.resize(size, kControl);
    for (const ChatToken& token : chat_tokens) {
        tokens[first_chat + token.offset] = token.text;
        types[first_chat + token.offset] = token.type;
    }

    gguf::Metadata keys;
    keys.set("tokenizer.ggml.model", "gpt2");
    keys.set("tokenizer.ggml.pre", "joyai-llm");
    keys.set("tokenizer.ggml.tokens", tokens);
    keys.set("tokenizer.ggml.token_type", types);
    keys.set("tokenizer.ggml.merges", merges);
    keys.set("tokenizer.ggml.bos_token_id", 0U);
    keys.set("tokenizer.ggml.eos_token_id", 1U);
    keys.set("tokenizer.ggml.padding_token_id", 1U);
    keys.set("tokenizer.ggml.add_bos_token", false);
    keys.set("tokenizer.ggml.add_eos_token", false);
    keys.set("tokenizer.chat_template", chat_template);
    return {std::move(keys), find_special(types)};
}

Vocabulary borrow_vocabulary(const std::filesystem::path& path) {
    const gguf::Container source = gguf::open(path);
    const auto tokens = source.metadata.strings("tokenizer.ggml.tokens");
    if (!tokens || tokens->empty()) refuse("{} holds no tokenizer", gguf::display_name(path));
    const auto types = source.metadata.integers("tokenizer.ggml.token_type").value_or(std::vector<int64_t>());
    if (types.size() != tokens->size()) {
        refuse("{} has {} tokens but {} token types", gguf::display_name(path), tokens->size(), types.size());
    }
    gguf::Metadata keys;
    for (const auto& [key, value] : source.metadata.entries()) {
        if (key.starts_with("tokenizer.")) keys.set(key, value);
    }
    return {std::move(keys), find_special(types)};
}

}  // namespace tandem::models::synthetic
