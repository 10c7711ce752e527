// Random weights of the quantised types that the 2-bit and 4-bit files do not have.
#pragma once

#include "models/synthetic/generator.h"

namespace tandem::models::synthetic {

// As random_weights. Those of a mixed type are for learned codebooks.
Generator random_blocks(gguf::TensorType type, uint64_t key, double sigma);

// For `count` matrices of a mixed type. Every eighth has the fixed levels, and the others have codebooks of their own.
std::vector<gguf::Codebooks> random_codebooks(gguf::TensorType type, uint64_t key, uint64_t count);
// The weights that go with those, in matrices of `matrix_weights`.
Generator random_mixed_blocks(gguf::TensorType type, uint64_t key, double sigma, uint64_t matrix_weights);

}  // namespace tandem::models::synthetic
