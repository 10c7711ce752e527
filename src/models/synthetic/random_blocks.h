// Random weights of the quantised types that the 2-bit and 4-bit files do not have.
#pragma once

#include "models/synthetic/generator.h"

namespace tandem::models::synthetic {

// Works as random_weights does. Blocks of a mixed type are scaled for learned codebooks.
Generator random_blocks(gguf::TensorType type, uint64_t key, double sigma);

// Makes codebooks for `count` matrices of a mixed type. Every eighth has the fixed levels, and the others their own.
std::vector<gguf::Codebooks> random_codebooks(gguf::TensorType type, uint64_t key, uint64_t count);
// Makes the weights that go with those codebooks, in matrices of `matrix_weights`.
Generator random_mixed_blocks(gguf::TensorType type, uint64_t key, double sigma, uint64_t matrix_weights);

}  // namespace tandem::models::synthetic
