// The tokenizer of a synthetic model: a byte-level BPE of made-up words, or a real file's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tandem/gguf/metadata.h"

namespace tandem::models::synthetic {

// The values of tokenizer.ggml.token_type.
constexpr int32_t normal_token = 1, control_token = 3, user_defined_token = 4;

struct Vocabulary {
    gguf::Metadata keys;        // those under "tokenizer."
    std::vector<bool> special;  // for each token, whether it is anything but plain text
};

// Tokens in the order of their ids.
class VocabularyBuilder {
public:
    [[nodiscard]] uint32_t size() const { return uint32_t(tokens_.size()); }
    void add(std::string text, int32_t type);
    void replace(uint32_t id, std::string text, int32_t type);
    // Adds the 256 bytes, then strings of letters with their merges, up to the id `end`.
    void add_text(uint32_t end);
    // The model adds its own keys to the result, such as the ids of its special tokens.
    [[nodiscard]] Vocabulary finish(const char* pretokenizer) const;

private:
    std::vector<std::string> tokens_, merges_;
    std::vector<int32_t> types_;
};

Vocabulary read_vocabulary(const std::filesystem::path& gguf_path);

}  // namespace tandem::models::synthetic
