// The primitives of lanes.h on the compiler's own 128-bit vectors, for any little-endian processor.
#pragma once

#include <cmath>

#include "quant/half.h"

namespace tandem::backend::cpu::portable::native {

constexpr int width = 4;
constexpr int registers = 16;
constexpr int signed_bias = 0;

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using UnsignedShorts = uint16_t __attribute__((vector_size(16)));
using Bytes = uint8_t __attribute__((vector_size(16)));

TANDEM_PORTABLE Floats fma(Floats a, Floats b, Floats c) {
    return Floats{fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]), fmaf(a[3], b[3], c[3])};
}

inline Floats load_halves(const uint8_t* from) {
    Floats values{};
    for (size_t i = 0; i < width; ++i) values[i] = quant::half_to_float(read_unaligned<uint16_t>(from + 2 * i));
    return values;
}

TANDEM_PORTABLE Words load_shorts(const uint8_t* from) {
    Words values{};
    for (size_t i = 0; i < width; ++i) values[i] = read_unaligned<uint16_t>(from + 2 * i);
    return values;
}

TANDEM_PORTABLE Ints low_shorts(Words words) { return Ints(words << 16) >> 16; }
TANDEM_PORTABLE Ints high_shorts(Words words) { return Ints(words) >> 16; }
TANDEM_PORTABLE Shorts low_bytes(Words words) { return Shorts(UnsignedShorts(words) << 8) >> 8; }
TANDEM_PORTABLE Shorts high_bytes(Words words) { return Shorts(words) >> 8; }

TANDEM_PORTABLE Words add_short_products(Words sum, Words a, Words b) {
    return sum + Words(low_shorts(a) * low_shorts(b) + high_shorts(a) * high_shorts(b));
}

template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(Words sum, Words weights, Words inputs) {
    const auto pairs = Words(low_bytes(weights) * low_bytes(inputs) + high_bytes(weights) * high_bytes(inputs));
    return sum + Words(low_shorts(pairs) + high_shorts(pairs));
}

template <int Entries>
[[gnu::noinline]] Words look_up(const uint8_t* table, Words indices) {
    auto bytes = Bytes(indices);
    for (int i = 0; i < 16; ++i) bytes[i] = table[bytes[i] % Entries];
    return Words(bytes);
}

template <int Low, int High>
TANDEM_PORTABLE Words bytes_as_shorts(Words words) {
    return ((words >> (8 * Low)) & 255) | ((words >> (8 * High)) & 255) << 16;
}

TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words (&columns)[4]) {
    Words rows[4];
    for (size_t i = 0; i < 4; ++i) rows[i] = read_unaligned<Words>(first + i * stride);
    for (int i = 0; i < 4; ++i) columns[i] = Words{rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
}

TANDEM_PORTABLE void store_folded(const Floats (&vectors)[4], float* sums) {
    for (int i = 0; i < 4; ++i) sums[i] = (vectors[i][0] + vectors[i][2]) + (vectors[i][1] + vectors[i][3]);
}

}  // namespace tandem::backend::cpu::portable::native
