// The primitives of lanes.h on AVX-512 with VNNI, VBMI and GFNI.
#pragma once

// GCC 12 reports the deliberately undefined values inside its own intrinsics.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "base/portable.h"

namespace tandem::ops::cpu::avx512::native {

constexpr int width = 16;
constexpr int registers = 32;
constexpr int signed_bias = 128;
constexpr bool splits_small_sums = false;
constexpr bool multiplies_words = false;

using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using UnsignedShorts = uint16_t __attribute__((vector_size(64)));

TANDEM_PORTABLE __m128i load_16_bytes(const uint8_t* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}
TANDEM_PORTABLE __m256i load_32_bytes(const uint8_t* from) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

TANDEM_PORTABLE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
TANDEM_PORTABLE Floats load_halves(const uint8_t* from) { return _mm512_cvtph_ps(load_32_bytes(from)); }
TANDEM_PORTABLE Floats halves_to_floats(Words words) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(words))); }
TANDEM_PORTABLE Words load_shorts(const uint8_t* from) { return Words(_mm512_cvtepu16_epi32(load_32_bytes(from))); }

// Keeps GCC from loading a value again for each use.
template <class Vector>
TANDEM_PORTABLE Vector settled(Vector vector) {
    __asm__("" : "+v"(vector));
    return vector;
}

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    return Words(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

// Around the intrinsic, GCC 12 copies every sum and loads every weight again.
template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(Words sum, Words weights, Words inputs) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(weights), "v"(inputs));
    return sum;
}

TANDEM_PORTABLE Words add_small_products(Words sum, Words weights, Words inputs) {
    return add_byte_products<false>(sum, weights, inputs);
}

TANDEM_PORTABLE Words look_up(const uint8_t* table, Words indices) {
    return Words(_mm512_permutexvar_epi8(__m512i(indices), _mm512_broadcast_i32x4(load_16_bytes(table))));
}

TANDEM_PORTABLE Words look_up_words(const uint32_t* table, Words indices) {
    return Words(_mm512_mask_i32gather_epi32(_mm512_setzero_si512(), 0xffff, __m512i(indices), table, 4));
}

TANDEM_PORTABLE Words pick_bytes(Words words, uint32_t pattern) {
    constexpr Words firsts = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    return Words(_mm512_shuffle_epi8(__m512i(words), __m512i(firsts * 0x01010101U + pattern)));
}

TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words (&columns)[4]) {
    __m512i rows[4];
    const uint8_t* quarters[4] = {first, first + 4 * stride, first + 8 * stride, first + 12 * stride};
    // Otherwise GCC keeps a pointer to each row on the stack.
    __asm__("" : "+r"(quarters[0]), "+r"(quarters[1]), "+r"(quarters[2]), "+r"(quarters[3]));
    for (size_t i = 0; i < 4; ++i) {
        const size_t at = i * stride;
        const __m256i low = _mm256_set_m128i(load_16_bytes(quarters[1] + at), load_16_bytes(quarters[0] + at));
        rows[i] = _mm512_inserti32x4(_mm512_castsi256_si512(low), load_16_bytes(quarters[2] + at), 2);
        rows[i] = _mm512_inserti32x4(rows[i], load_16_bytes(quarters[3] + at), 3);
    }
    const __m512i low_01 = _mm512_unpacklo_epi32(rows[0], rows[1]), low_23 = _mm512_unpacklo_epi32(rows[2], rows[3]);
    const __m512i high_01 = _mm512_unpackhi_epi32(rows[0], rows[1]), high_23 = _mm512_unpackhi_epi32(rows[2], rows[3]);
    columns[0] = Words(_mm512_unpacklo_epi64(low_01, low_23));
    columns[1] = Words(_mm512_unpackhi_epi64(low_01, low_23));
    columns[2] = Words(_mm512_unpacklo_epi64(high_01, high_23));
    columns[3] = Words(_mm512_unpackhi_epi64(high_01, high_23));
}

TANDEM_PORTABLE void store_folded(const Floats (&vectors)[4], float* sums) {
    const auto eights = [](__m512 a, __m512 b) {
        return _mm512_shuffle_f32x4(a, b, 0x44) + _mm512_shuffle_f32x4(a, b, 0xee);
    };
    const __m512 first = eights(vectors[0], vectors[1]), last = eights(vectors[2], vectors[3]);
    const __m512 fours = _mm512_shuffle_f32x4(first, last, 0x88) + _mm512_shuffle_f32x4(first, last, 0xdd);
    const __m512 twos = fours + _mm512_permute_ps(fours, 0x4e);
    const __m512 ones = twos + _mm512_permute_ps(twos, 0xb1);
    _mm_storeu_ps(sums, _mm512_castps512_ps128(_mm512_permutexvar_ps(_mm512_set4_epi32(12, 8, 4, 0), ones)));
}

}  // namespace tandem::ops::cpu::avx512::native
