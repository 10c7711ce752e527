// Dot products of four rows of float weights with a few rows of floats. Lane l of each does
// sum[l] = fma(w[16i + l], x[16i + l], sum[l]) for ascending i, and the lanes are then folded in halves.
#pragma once

#include "backend/cpu/kernels/lanes.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {

constexpr int dot_outputs = 4;

TANDEM_PORTABLE Floats load_weights(quant::F32 /*type*/, const uint8_t* from) { return load_floats(from); }
TANDEM_PORTABLE Floats load_weights(quant::F16 /*type*/, const uint8_t* from) { return load_halves(from); }
TANDEM_PORTABLE Floats load_weights(quant::BF16 /*type*/, const uint8_t* from) {
    return bits_as_floats(load_shorts(from) << 16);
}

// With `Fetch`, as many bytes as the four rows hold are prefetched from `ahead`.
template <class T, int Rows, bool Fetch>
TANDEM_PORTABLE void dot_tile(const uint8_t* const (&weights)[dot_outputs], const float* const (&inputs)[Rows],
                              size_t width, const uint8_t* ahead, float (&out)[Rows][dot_outputs]) {
    constexpr size_t column_bytes = size_t(dot_outputs) * T::bytes;
    Floats sums[Rows][dot_outputs];
#pragma GCC unroll 32
    for (int s = 0; s < Rows * dot_outputs; ++s) sums[s / dot_outputs][s % dot_outputs] = {};
#pragma GCC unroll 1
    for (size_t at = 0; at < width; at += lanes) {
        if constexpr (Fetch) prefetch(ahead + at * column_bytes, lanes * column_bytes);
        Floats w[dot_outputs];
#pragma GCC unroll 4
        for (int o = 0; o < dot_outputs; ++o) w[o] = load_weights(T{}, weights[o] + at * T::bytes);
#pragma GCC unroll 8
        for (int row = 0; row < Rows; ++row) {
            const Floats x = load_floats(inputs[row] + at);
#pragma GCC unroll 4
            for (int o = 0; o < dot_outputs; ++o) sums[row][o] = fma(w[o], x, sums[row][o]);
        }
    }
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) store_folded(sums[row], out[row]);
}

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET
