// The primitives of lanes.h on NEON with the dot-product instructions. The i8mm build has them too.
#pragma once

#include <arm_neon.h>

#include "base/portable.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET::native {

constexpr int width = 4;
constexpr int registers = 32;
constexpr int signed_bias = 0;
constexpr bool splits_small_sums = false;
constexpr bool multiplies_words = true;

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using UnsignedShorts = uint16_t __attribute__((vector_size(16)));

TANDEM_PORTABLE Floats fma(Floats a, Floats b, Floats c) {
    return Floats(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
}
TANDEM_PORTABLE Floats load_halves(const uint8_t* from) { return Floats(vcvt_f32_f16(float16x4_t(vld1_u8(from)))); }
TANDEM_PORTABLE Floats halves_to_floats(Words words) {
    return Floats(vcvt_f32_f16(float16x4_t(vmovn_u32(uint32x4_t(words)))));
}
TANDEM_PORTABLE Words load_shorts(const uint8_t* from) { return Words(vmovl_u16(uint16x4_t(vld1_u8(from)))); }

// Keeps GCC from loading a value again for each use.
template <class Vector>
TANDEM_PORTABLE Vector settled(Vector vector) {
    __asm__("" : "+w"(vector));
    return vector;
}

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    const auto x = int16x8_t(a), y = int16x8_t(b);
    return sum + Words(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

// Unsigned weights are at most 127, so the signed instruction serves both kinds.
template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(Words sum, Words weights, Words inputs) {
    return Words(vdotq_s32(int32x4_t(sum), int8x16_t(weights), int8x16_t(inputs)));
}

TANDEM_PORTABLE Words add_small_products(Words sum, Words weights, Words inputs) {
    return add_byte_products<false>(sum, weights, inputs);
}

TANDEM_PORTABLE Words look_up(const uint8_t* table, Words indices) {
    return Words(vqtbl1q_u8(vld1q_u8(table), uint8x16_t(indices & 0x0f0f0f0fU)));
}

TANDEM_PORTABLE Words fetch_words(const uint32_t* table, const uint8_t* indices) {
    return Words{table[indices[0]], table[indices[4]], table[indices[8]], table[indices[12]]};
}

TANDEM_PORTABLE Words look_up_words(const uint32_t* table, Words indices) {
    return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

TANDEM_PORTABLE Words pick_bytes(Words words, uint32_t pattern) {
    return Words(vqtbl1q_u8(uint8x16_t(words), uint8x16_t(Words{0, 4, 8, 12} * 0x01010101U + pattern)));
}

// Joins the low halves of two vectors, and the high ones.
TANDEM_PORTABLE Words low_halves(Words a, Words b) { return Words(vzip1q_u64(uint64x2_t(a), uint64x2_t(b))); }
TANDEM_PORTABLE Words high_halves(Words a, Words b) { return Words(vzip2q_u64(uint64x2_t(a), uint64x2_t(b))); }
// Alternates the words of those halves.
TANDEM_PORTABLE Words low_words(Words a, Words b) { return Words(vzip1q_u32(uint32x4_t(a), uint32x4_t(b))); }
TANDEM_PORTABLE Words high_words(Words a, Words b) { return Words(vzip2q_u32(uint32x4_t(a), uint32x4_t(b))); }

TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words (&columns)[4]) {
    Words rows[4];
    for (size_t i = 0; i < 4; ++i) rows[i] = Words(vld1q_u8(first + i * stride));
    const Words low_01 = low_words(rows[0], rows[1]), low_23 = low_words(rows[2], rows[3]);
    const Words high_01 = high_words(rows[0], rows[1]), high_23 = high_words(rows[2], rows[3]);
    columns[0] = low_halves(low_01, low_23);
    columns[1] = high_halves(low_01, low_23);
    columns[2] = low_halves(high_01, high_23);
    columns[3] = high_halves(high_01, high_23);
}

TANDEM_PORTABLE void store_folded(const Floats (&vectors)[4], float* sums) {
    float32x4_t twos[2];
    for (size_t i = 0; i < 2; ++i) {
        const auto a = Words(vectors[2 * i]), b = Words(vectors[2 * i + 1]);
        twos[i] = float32x4_t(Floats(low_halves(a, b)) + Floats(high_halves(a, b)));
    }
    vst1q_f32(sums, vpaddq_f32(twos[0], twos[1]));
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET::native
