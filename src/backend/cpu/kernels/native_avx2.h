// The primitives of lanes.h on AVX2, FMA and F16C.
#pragma once

#include <immintrin.h>

#include "base/portable.h"

namespace tandem::backend::cpu::avx2::native {

constexpr int width = 8;
constexpr int registers = 16;
constexpr int signed_bias = 0;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using UnsignedShorts = uint16_t __attribute__((vector_size(32)));

TANDEM_PORTABLE __m128i load_16_bytes(const uint8_t* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}

TANDEM_PORTABLE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
TANDEM_PORTABLE Floats load_halves(const uint8_t* from) { return _mm256_cvtph_ps(load_16_bytes(from)); }
TANDEM_PORTABLE Words load_shorts(const uint8_t* from) { return Words(_mm256_cvtepu16_epi32(load_16_bytes(from))); }

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    return sum + Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

// The multiply-add saturates at 16 bits, which two products of at most 128 · 127 do not reach. So a signed weight
// gives its sign to the input, and is not biased.
template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(Words sum, Words weights, Words inputs) {
    const auto w = __m256i(weights), x = __m256i(inputs);
    const __m256i pairs =
        Signed ? _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w)) : _mm256_maddubs_epi16(w, x);
    return add_short_products(sum, Words(pairs), Words(_mm256_set1_epi16(1)));
}

TANDEM_PORTABLE Words look_up_piece(const uint8_t* piece, __m256i indices) {
    return Words(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(piece)), indices));
}

// A shuffle gives 0 where an index has its top bit, and the saturating sum sets it for every piece but the index's own.
template <int Entries>
TANDEM_PORTABLE Words look_up(const uint8_t* table, Words indices) {
    const Words bounded = indices & (0x01010101U * (Entries - 1));
    if constexpr (Entries == 16) return look_up_piece(table, __m256i(bounded));
    Words found{};
#pragma GCC unroll 16
    for (uint32_t first = 0; first < Entries; first += 16) {
        const auto in_piece = __m256i(bounded ^ (0x01010101U * first));
        found |= look_up_piece(table + first, _mm256_adds_epu8(in_piece, _mm256_set1_epi8(0x70)));
    }
    return found;
}

template <int Low, int High>
TANDEM_PORTABLE Words bytes_as_shorts(Words words) {
    const Words pattern = Words{0, 4, 8, 12, 0, 4, 8, 12} * 0x00010001U + (0x80008000U | Low | High << 16);
    return Words(_mm256_shuffle_epi8(__m256i(words), __m256i(pattern)));
}

TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words (&columns)[4]) {
    __m256i rows[4];
    for (size_t i = 0; i < 4; ++i)
        rows[i] = _mm256_set_m128i(load_16_bytes(first + (i + 4) * stride), load_16_bytes(first + i * stride));
    const __m256i low_01 = _mm256_unpacklo_epi32(rows[0], rows[1]), low_23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
    const __m256i high_01 = _mm256_unpackhi_epi32(rows[0], rows[1]), high_23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
    columns[0] = Words(_mm256_unpacklo_epi64(low_01, low_23));
    columns[1] = Words(_mm256_unpackhi_epi64(low_01, low_23));
    columns[2] = Words(_mm256_unpacklo_epi64(high_01, high_23));
    columns[3] = Words(_mm256_unpackhi_epi64(high_01, high_23));
}

TANDEM_PORTABLE void store_folded(const Floats (&vectors)[4], float* sums) {
    const auto fours = [](__m256 a, __m256 b) {
        return _mm256_permute2f128_ps(a, b, 0x20) + _mm256_permute2f128_ps(a, b, 0x31);
    };
    const __m256 even = fours(vectors[0], vectors[2]), odd = fours(vectors[1], vectors[3]);
    const __m256 twos = _mm256_shuffle_ps(even, odd, 0x44) + _mm256_shuffle_ps(even, odd, 0xee);
    _mm_storeu_ps(sums, _mm_hadd_ps(_mm256_castps256_ps128(twos), _mm256_extractf128_ps(twos, 1)));
}

}  // namespace tandem::backend::cpu::avx2::native
