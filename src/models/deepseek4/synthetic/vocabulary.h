// The tokenizer of a synthetic model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tandem/gguf/metadata.h"

namespace tandem::models::synthetic {

struct Vocabulary {
    gguf::Metadata keys;        // those under "tokenizer."
    std::vector<bool> special;  // for each token, whether it is anything but plain text
};

// A byte-level BPE with the real order of ids: 3 control tokens, 256 bytes, merged tokens, then added tokens. At the
// real size the chat tokens have their real ids; a smaller vocabulary keeps their order in its last 32.
Vocabulary make_vocabulary(uint32_t size);

Vocabulary borrow_vocabulary(const std::filesystem::path& path);

}  // namespace tandem::models::synthetic
