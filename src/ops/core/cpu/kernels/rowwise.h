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

// Writes whole segments of a row in every form that `out` has, quantising where the form needs it.
void write_activations(const float* values, const Activations& out, int row, Range columns);

// Gives 16 columns of a row of y, by a chain of fma over the routes in order and then the dense part.
TANDEM_PORTABLE Floats load_sublayer_output(const SublayerOutput& finished, size_t width, size_t row, size_t column) {
    const size_t routes = finished.routes_per_row;
    Floats y{};
    for (size_t route = row * routes; route < (row + 1) * routes; ++route)
        y = fma(all_floats(finished.route_weights[route]), load_floats(finished.routes + route * width + column), y);
    return finished.dense != nullptr ? y + load_floats(finished.dense + row * width + column) : y;
}

template <int Count>
TANDEM_PORTABLE float largest_magnitude(const float* values) {
    int32_t largest = 0;  // magnitudes sort as their bits do
#pragma GCC unroll 1
    for (int i = 0; i < Count; ++i) largest = larger(largest, int32_t(bits_of(values[i]) & 0x7fffffffU));
    return float_of(largest);
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
