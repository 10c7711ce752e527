// The two codebooks of one matrix of a mixed type, as kernels read them.
#pragma once

#include <cstdint>

namespace tandem::quant {

// A product takes a level as the 16-bit number (256 · high + low) of its book's unit, so that its sums are integers.
// Fixed levels are codebooks too: the first holds them, and the second zeros.
struct alignas(16) Codebooks {
    int8_t high[2][8], low[2][8];
    float units[2];         // powers of two
    uint16_t levels[2][8];  // bfloat16
};

}  // namespace tandem::quant
