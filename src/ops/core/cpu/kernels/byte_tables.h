// AVX-512's byte permutations as tables, which look up 64 bytes at once without a gather.
#pragma once

#include <bit>

#include "ops/core/cpu/kernels/unpack.h"

namespace tandem::ops::cpu::avx512 {

// It reads only the low six bits of each index.
TANDEM_PORTABLE Words look_up_64(const uint8_t* table, const Words& indices) {
    return {native::Words(_mm512_permutexvar_epi8(__m512i(indices.part[0]), _mm512_loadu_si512(table)))};
}

// A test instruction would take the port that the permutations need on Intel's processors.
TANDEM_PORTABLE __mmask64 bytes_with_bit(const Words& bytes, int bit) {
    return _mm512_movepi8_mask(__m512i((bytes << (7 - bit)).part[0]));
}

// An index of eight bits or more for each byte.
template <int Size>
struct WideIndex {
    static constexpr int bits = std::countr_zero(unsigned{Size});

    Words low;
    __mmask64 high[bits - 6];  // one for each bit from the seventh

    // The index is a byte of `low`, and then the lowest bits of that of `upper`.
    TANDEM_PORTABLE static WideIndex of(const Words& low, const Words& upper) {
        WideIndex index{low, {}};
#pragma GCC unroll 8
        for (int bit = 6; bit < bits; ++bit)
            index.high[bit - 6] = bit < 8 ? bytes_with_bit(low, bit) : bytes_with_bit(upper, bit - 8);
        return index;
    }

    template <int Part = Size>
    [[nodiscard]] TANDEM_PORTABLE Words look_up(const uint8_t* table) const {
        if constexpr (Part == 256) {
            // Each quarter of the table overwrites the bytes whose index has all of its bits.
            const __mmask64 reached[3] = {high[0], high[1], _kand_mask64(high[0], high[1])};
            auto found = __m512i(look_up_64(table, low).part[0]);
#pragma GCC unroll 3
            for (size_t i = 0; i < 3; ++i)
                found = _mm512_mask_permutexvar_epi8(found, reached[i], __m512i(low.part[0]),
                                                     _mm512_loadu_si512(table + 64 * (i + 1)));
            return {native::Words(found)};
        } else {
            return {native::Words(_mm512_mask_blend_epi8(high[std::countr_zero(unsigned{Part}) - 7],
                                                         __m512i(look_up<Part / 2>(table).part[0]),
                                                         __m512i(look_up<Part / 2>(table + Part / 2).part[0])))};
        }
    }
};

// Byte k of each word becomes the eight bits from the place that byte k of `starts` gives. Bits beyond the word are
// another's.
TANDEM_PORTABLE Words bytes_at_bits(const Words& words, uint32_t starts) {
    const __m512i control = _mm512_set1_epi64(int64_t(starts | uint64_t{starts + 32 * quant::each_byte} << 32));
    return {native::Words(_mm512_multishift_epi64_epi8(control, __m512i(words.part[0])))};
}

// Bit i of each byte becomes the parity of those of its bits that byte 7 - i of the matrix has.
template <uint64_t Matrix>
TANDEM_PORTABLE Words mapped_bits(const Words& bytes) {
    return {
        native::Words(_mm512_gf2p8affine_epi64_epi8(__m512i(bytes.part[0]), _mm512_set1_epi64(int64_t(Matrix)), 0))};
}

// Reorders a segment's inputs in runs of `Run` words. Word j of a run takes the inputs j + each byte of `Offsets`.
template <uint32_t Run, uint32_t Offsets>
TANDEM_PORTABLE void transpose_inputs(const uint8_t* from, int8_t* to) {
    constexpr native::Words words = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Words order{(words / Run * 4 * Run + words % Run) * quant::each_byte + Offsets};
    for (size_t at = 0; at < segment_width; at += sizeof order) store(to + at, look_up_64(from + at, order));
}

}  // namespace tandem::ops::cpu::avx512
