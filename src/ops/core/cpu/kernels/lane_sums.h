// Horizontal integer sums on x86, for the GEMVs that keep one weight row in a vector.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

// Lane i is the sum of the eight lanes of `vector(i)`.
template <class Source>
TANDEM_PORTABLE __m256i sums_of_lanes(const Source& vector) {
    const auto two = [&](size_t first) __attribute__((always_inline)) {
        const __m256i a = vector(first), b = vector(first + 1);
        return _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    };
    // Lane i of each half is the sum of that half of vector first + i.
    const auto four = [&](size_t first) __attribute__((always_inline)) {
        const __m256i low = two(first), high = two(first + 2);
        return _mm256_add_epi32(_mm256_unpacklo_epi64(low, high), _mm256_unpackhi_epi64(low, high));
    };
    const __m256i low = four(0), high = four(4);
    return _mm256_add_epi32(_mm256_blend_epi32(low, high, 0xf0), _mm256_permute2x128_si256(low, high, 0x21));
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
