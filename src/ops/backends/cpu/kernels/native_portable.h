// The primitives of lanes.h on the compiler's own 128-bit vectors, for any little-endian processor.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace tandem::ops::cpu::portable::native {

constexpr int width = 4;
constexpr int registers = 16;
constexpr int signed_bias = 0;
constexpr bool splits_small_sums = true;
constexpr bool multiplies_words = false;

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using UnsignedShorts = uint16_t __attribute__((vector_size(16)));
using Bytes = uint8_t __attribute__((vector_size(16)));

TANDEM_PORTABLE Floats fma(Floats a, Floats b, Floats c) {
    return Floats{fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]), fmaf(a[3], b[3], c[3])};
}

TANDEM_PORTABLE Words load_shorts(const uint8_t* from) {
    Words values{};
    for (size_t i = 0; i < width; ++i) values[i] = read_unaligned<uint16_t>(from + 2 * i);
    return values;
}

TANDEM_PORTABLE Floats halves_to_floats(Words half) {
    const auto magnitude = Ints(half & 0x7fffU);
    const auto subnormal = Ints(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
    const Ints normal = (magnitude << 13) + 0x38000000 + ((magnitude >= 0x7c00) & 0x38000000);
    return Floats(Words(magnitude < 0x400 ? subnormal : normal) | (half & 0x8000U) << 16);
}
TANDEM_PORTABLE Floats load_halves(const uint8_t* from) { return halves_to_floats(load_shorts(from)); }

TANDEM_PORTABLE Ints low_shorts(Words words) { return Ints(words << 16) >> 16; }
TANDEM_PORTABLE Ints high_shorts(Words words) { return Ints(words) >> 16; }
TANDEM_PORTABLE Shorts low_bytes(Words words) { return Shorts(UnsignedShorts(words) << 8) >> 8; }
TANDEM_PORTABLE Shorts high_bytes(Words words) { return Shorts(words) >> 8; }

template <class Vector>
TANDEM_PORTABLE Vector settled(Vector vector) {
    return vector;
}

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    return sum + Words(low_shorts(a) * low_shorts(b) + high_shorts(a) * high_shorts(b));
}

TANDEM_PORTABLE Words add_small_products(Words sum, Words weights, Words inputs) {
    return Words(Shorts(sum) + low_bytes(weights) * low_bytes(inputs) + high_bytes(weights) * high_bytes(inputs));
}

template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(Words sum, Words weights, Words inputs) {
    const Words pairs = add_small_products(Words{}, weights, inputs);
    return sum + Words(low_shorts(pairs) + high_shorts(pairs));
}

[[gnu::noinline]] inline Words look_up(const uint8_t* table, Words indices) {
    auto bytes = Bytes(indices);
    for (int i = 0; i < 16; ++i) bytes[i] = table[bytes[i] % 16];
    return Words(bytes);
}

TANDEM_PORTABLE Words fetch_words(const uint32_t* table, const uint8_t* indices) {
    return Words{table[indices[0]], table[indices[4]], table[indices[8]], table[indices[12]]};
}

[[gnu::noinline]] inline Words look_up_words(const uint32_t* table, Words indices) {
    return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

TANDEM_PORTABLE Words pick_bytes(Words words, uint32_t pattern) {
    Words picked{};
    for (int shift = 0; shift < 32; shift += 8)
        if (const uint32_t byte = (pattern >> shift) & 255; byte < 4) picked |= ((words >> (8 * byte)) & 255) << shift;
    return picked;
}

TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words (&columns)[4]) {
    Words rows[4];
    for (size_t i = 0; i < 4; ++i) rows[i] = read_unaligned<Words>(first + i * stride);
    for (int i = 0; i < 4; ++i) columns[i] = Words{rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
}

TANDEM_PORTABLE void store_folded(const Floats (&vectors)[4], float* sums) {
    for (int i = 0; i < 4; ++i) sums[i] = (vectors[i][0] + vectors[i][2]) + (vectors[i][1] + vectors[i][3]);
}

}  // namespace tandem::ops::cpu::portable::native
