// Tells one model from another, whatever their files are called.
#pragma once

#include <filesystem>

#include "base/sha256.h"
#include "formats/gguf/container.h"

namespace tandem::kv {

// Covers the metadata, the codebooks and the start of each tensor, which is quick.
Digest outline_digest(const gguf::Container& model);

// Covers the metadata, the codebooks and every byte of the weights. Reading a large model takes a while, so the result
// is noted in `folder`, and holds while its files keep their stamps. Weights that are made on demand are only
// sampled.
Digest model_digest(const gguf::Container& model, const std::filesystem::path& folder);

}  // namespace tandem::kv
