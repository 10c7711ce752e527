// Dot products of four rows of float weights with a few rows of floats. Lane l of each does
// sum[l] = fma(w[16i + l], x[16i + l], sum[l]) for ascending i, and the lanes are then folded in halves.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

constexpr int dot_outputs = 4;

TANDEM_PORTABLE native::Floats load_weights(quant::F32 /*type*/, const uint8_t* from) {
    return read_unaligned<native::Floats>(from);
}
TANDEM_PORTABLE native::Floats load_weights(quant::F16 /*type*/, const uint8_t* from) {
    return native::load_halves(from);
}
TANDEM_PORTABLE native::Floats load_weights(quant::BF16 /*type*/, const uint8_t* from) {
    return native::Floats(native::load_shorts(from) << 16);
}

// Continues the sums over `width` columns. With `Prefetches`, the bytes `lead` after the weights are prefetched.
// Lanes are independent, so a tile too large for the registers is walked once for each of a vector's parts.
template <class T, int Rows, bool Prefetches>
TANDEM_PORTABLE void add_dots(const uint8_t* const (&weights)[dot_outputs], const float* const (&inputs)[Rows],
                              Range columns, ptrdiff_t lead, Floats (&sums)[Rows][dot_outputs]) {
    constexpr int together = Rows == 1 ? parts : 1;
    constexpr int count = Rows * dot_outputs * together;  // by output, then part, then row
#pragma GCC unroll 4
    for (int first = 0; first < parts; first += together) {
        const auto sum_of = [&](int s) -> auto& {
            return sums[s % Rows][s / Rows / together].part[first + s / Rows % together];
        };
        native::Floats held[count];
#pragma GCC unroll 32
        for (int s = 0; s < count; ++s) held[s] = sum_of(s);
#pragma GCC unroll 1
        for (ptrdiff_t at = columns.begin; at < columns.end; at += lanes) {
            if (Prefetches && first == 0)
                for (const uint8_t* row : weights) prefetch(row + lead + at * T::bytes, cache_line);
            native::Floats weight{};
#pragma GCC unroll 32
            for (int s = 0; s < count; ++s) {
                const ptrdiff_t column = at + ptrdiff_t(first + s / Rows % together) * native::width;
                if (s % Rows == 0)
                    weight = native::settled(load_weights(T{}, weights[s / Rows / together] + column * T::bytes));
                held[s] = native::fma(weight, read_unaligned<native::Floats>(inputs[s % Rows] + column), held[s]);
            }
        }
#pragma GCC unroll 32
        for (int s = 0; s < count; ++s) sum_of(s) = held[s];
    }
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
