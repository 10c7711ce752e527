// Converts a checkpoint's tokenizer and chat template to GGUF's tokenizer.* keys.
#pragma once

#include <filesystem>

#include "tandem/gguf/metadata.h"

namespace tandem::conversion {

// Ids below `size` that the tokenizer leaves unused get padding tokens. Refuses any tokenizer but a byte-level BPE
// whose pre-tokenizer has a name in GGUF.
void add_vocabulary(const std::filesystem::path& folder, uint32_t size, gguf::Metadata& metadata);

}  // namespace tandem::conversion
