// An operation with seeded inputs of a given shape. The self-test, the tuner and the project's tests all run such
// cases.
#pragma once

#include "ops/selftest/sequences.h"

namespace tandem::selftest {

// A case can be set up on any back end.
struct Case {
    std::string description;
    int rows;
    std::function<Call(Stage&)> set_up;
};

// Calls of up to this many rows take the kernels that decode one request, on every back end.
constexpr int few_rows = 8;

// This allows for float32 sums of some thousands of terms in another order, and the polynomials of numerics.h.
constexpr Tolerance float_noise{1e-5};

}  // namespace tandem::selftest
