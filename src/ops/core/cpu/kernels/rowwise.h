// Steps on one row of floats that several kernels share. Their loops call the scalar definitions of numerics.h, and
// the compiler vectorises them; that changes no bit, because only sum_of_squares adds across a row.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

// Each of 64 lanes adds every 64th square in ascending order, and the lanes are folded in halves.
float sum_of_squares(const float* values, int count);

// out = N(values; weight), without a weight if it is null. `out` may be `values`.
void normalise(const float* values, int count, const float* weight, float epsilon, float* out);

// Fills every form of whole segments of a row.
void write_operand(const float* values, const Activations& out, int row, Range columns);

template <int Count>
TANDEM_PORTABLE float largest_magnitude(const float* values) {
    int32_t largest = 0;  // magnitudes sort as their bits do
#pragma GCC unroll 1
    for (int i = 0; i < Count; ++i) largest = larger(largest, int32_t(bits_of(values[i]) & 0x7fffffffU));
    return float_of(largest);
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
