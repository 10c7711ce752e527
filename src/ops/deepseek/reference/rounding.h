// The roundings that belong to the model's definition. All are to nearest, ties to even, and saturate.
#pragma once

#include <span>

namespace tandem::ops::deepseek::reference {

float nearest_binary16(float x);

// E4M3 with a power of two for each block.
void round_to_fp8(std::span<float> values, size_t block_width);
// E2M1 with a power of two for each 32 values.
void round_to_fp4(std::span<float> values);
// E2M1 with an E4M3 scale for each 16 values.
void round_to_nv4(std::span<float> values);

// The orthogonal Walsh-Hadamard transform. The length is a power of two.
void hadamard(std::span<float> values);

}  // namespace tandem::ops::deepseek::reference
