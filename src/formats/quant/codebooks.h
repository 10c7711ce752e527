// The two codebooks of one matrix of a mixed type, as kernels read them.
#pragma once

#include <cstdint>

namespace tandem::quant {

// Kernels take a level as (256 · high + low) times its codebook's unit, so that their dot products are integers.
// Fixed levels are codebooks too: the first holds them, and the second zeros.
struct alignas(16) Codebooks {
    int8_t high[2][8], low[2][8];
    float units[2];         // powers of two
    uint16_t levels[2][8];  // bfloat16
};

}  // namespace tandem::quant
