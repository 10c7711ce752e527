// docs/arithmetic.md as scalar code. The fast back ends must give these very bits.
#pragma once

#include <span>

#include "ops/selftest/inputs.h"
#include "ops/selftest/planes.h"

namespace tandem::selftest {

// The planes of the activations whose floats are `values`, for each of `forms`.
Planes round_to_forms(const Floats& values, size_t width, unsigned forms);

// `count` rows of the weights from `first_row`, times the input. Float types are summed in lanes.
Floats exact_product(const Weights& weights, size_t first_row, int count, std::span<const float> input);

Floats exact_expert(const Weights& gate, const Weights& up, const Weights& down, int expert,
                    std::span<const float> input, float clamp);

}  // namespace tandem::selftest
