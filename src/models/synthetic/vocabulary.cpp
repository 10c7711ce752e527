#include "models/synthetic/vocabulary.h"

#include "base/error.h"
#include "base/file.h"
#include "formats/gguf/container.h"

namespace tandem::models::synthetic {
namespace {

// The printable bytes stand for themselves, and the code points from 256 for the other 68.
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
    constexpr std::string_view letters = "etaoinshrdlcumwfgypbvkjxqz";
    std::vector<std::string> merges, stems = {"Ġ"};
    for (const char letter : letters) stems.emplace_back(1, letter);
    for (size_t i = 0; tokens.size() < end; ++i) {
        const std::string stem = stems[i / letters.size()];
        const char letter = letters[i % letters.size()];
        merges.push_back(stem + ' ' + letter);
        tokens.push_back(stem + letter);
        stems.push_back(tokens.back());
    }
    return merges;
}

template <class Integer>
std::vector<bool> find_special(const std::vector<Integer>& types) {
    std::vector<bool> special(types.size());
    for (size_t i = 0; i < types.size(); ++i) special[i] = types[i] != normal_token;
    return special;
}

}  // namespace

void VocabularyBuilder::add(std::string text, int32_t type) {
    tokens_.push_back(std::move(text));
    types_.push_back(type);
}

void VocabularyBuilder::replace(uint32_t id, std::string text, int32_t type) {
    tokens_.at(id) = std::move(text);
    types_.at(id) = type;
}

void VocabularyBuilder::add_text(uint32_t end) {
    add_bytes(tokens_);
    merges_ = add_words(tokens_, end);
    types_.resize(end, normal_token);
}

Vocabulary VocabularyBuilder::finish(const char* pretokenizer) const {
    gguf::Metadata keys;
    keys.set("tokenizer.ggml.model", "gpt2");
    keys.set("tokenizer.ggml.pre", std::string(pretokenizer));
    keys.set("tokenizer.ggml.tokens", tokens_);
    keys.set("tokenizer.ggml.token_type", types_);
    keys.set("tokenizer.ggml.merges", merges_);
    return {std::move(keys), find_special(types_)};
}

Vocabulary read_vocabulary(const std::filesystem::path& gguf_path) {
    const gguf::Container source = gguf::open(gguf_path);
    const auto tokens = source.metadata.strings("tokenizer.ggml.tokens");
    if (!tokens || tokens->empty()) refuse("{} holds no tokenizer", display_name(gguf_path));
    const auto types = source.metadata.integers("tokenizer.ggml.token_type").value_or(std::vector<int64_t>());
    if (types.size() != tokens->size()) {
        refuse("{} has {} tokens but {} token types", display_name(gguf_path), tokens->size(), types.size());
    }
    gguf::Metadata keys;
    for (const auto& [key, value] : source.metadata.entries()) {
        if (key.starts_with("tokenizer.")) keys.set(key, value);
    }
    return {std::move(keys), find_special(types)};
}

}  // namespace tandem::models::synthetic
