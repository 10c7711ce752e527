// The primitives of lanes.h on AVX2, FMA and F16C. The AVX-VNNI build differs only in its integer products.
#pragma once

#include <immintrin.h>

#include "base/portable.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET::native {

constexpr int width = 8;
constexpr int registers = 16;
constexpr bool multiplies_words = false;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using UnsignedShorts = uint16_t __attribute__((vector_size(32)));

TANDEM_PORTABLE __m128i load_16_bytes(const uint8_t* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}

TANDEM_PORTABLE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
TANDEM_PORTABLE Floats load_halves(const uint8_t* from) { return _mm256_cvtph_ps(load_16_bytes(from)); }
TANDEM_PORTABLE Floats halves_to_floats(Words words) {
    const auto low = __m256i(words & 0xffffU);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
TANDEM_PORTABLE Words load_shorts(const uint8_t* from) { return Words(_mm256_cvtepu16_epi32(load_16_bytes(from))); }

// Keeps GCC from loading a value again for each use, and from regrouping a chain of additions into a tree whose terms
// do not fit the registers.
template <class Vector>
TANDEM_PORTABLE Vector settled(Vector vector) {
    __asm__("" : "+x"(vector));
    return vector;
}

#ifdef TANDEM_KERNELS_AVX_VNNI
constexpr int signed_bias = 128;
constexpr bool splits_small_sums = false;

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    return Words(_mm256_dpwssd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

// Around the intrinsic, GCC 12 copies every sum. Without the prefix, the assembler would choose AVX-512's encoding.
template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(Words sum, Words weights, Words inputs) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(weights), "x"(inputs));
    return sum;
}

TANDEM_PORTABLE Words add_small_products(Words sum, Words weights, Words inputs) {
    return add_byte_products<false>(sum, weights, inputs);
}
#else
constexpr int signed_bias = 0;
constexpr bool splits_small_sums = true;

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    return settled(sum + Words(_mm256_madd_epi16(__m256i(a), __m256i(b))));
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

TANDEM_PORTABLE Words add_small_products(Words sum, Words weights, Words inputs) {
    return settled(Words(_mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(__m256i(weights), __m256i(inputs)))));
}
#endif

TANDEM_PORTABLE Words look_up(const uint8_t* table, Words indices) {
    return Words(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(table)), __m256i(indices & 0x0f0f0f0fU)));
}

// Lane l is the entry of the Index at byte 4l. Loads and blends, because many processors run a gather from microcode.
template <class Index = uint8_t>
TANDEM_PORTABLE Words fetch_words(const uint32_t* table, const uint8_t* indices) {
    __m128 halves[2];
    for (size_t half = 0; half < 2; ++half) {
        __m128 words[4];
        for (size_t i = 0; i < 4; ++i) {
            words[i] = _mm_set1_ps(read_unaligned<float>(table + read_unaligned<Index>(indices + 16 * half + 4 * i)));
            __asm__("" : "+x"(words[i]));  // or GCC makes shuffles of them
        }
        halves[half] = _mm_blend_ps(_mm_blend_ps(words[0], words[1], 2), _mm_blend_ps(words[2], words[3], 8), 12);
    }
    return Words(_mm256_set_m128(halves[1], halves[0]));
}

TANDEM_PORTABLE Words look_up_words(const uint32_t* table, Words indices) {
    __asm__("" : "+m"(indices));  // or GCC extracts each lane by shuffles
    return fetch_words<uint32_t>(table, reinterpret_cast<const uint8_t*>(&indices));
}

TANDEM_PORTABLE Words pick_bytes(Words words, uint32_t pattern) {
    return Words(_mm256_shuffle_epi8(__m256i(words), __m256i(Words{0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101U + pattern)));
}

TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words (&columns)[4]) {
    __m256i rows[4];
    const uint8_t* halves[2] = {first, first + 4 * stride};
    __asm__("" : "+r"(halves[0]), "+r"(halves[1]));  // or GCC keeps a pointer to each row on the stack
    for (size_t i = 0; i < 4; ++i)
        rows[i] = _mm256_set_m128i(load_16_bytes(halves[1] + i * stride), load_16_bytes(halves[0] + i * stride));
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

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET::native
