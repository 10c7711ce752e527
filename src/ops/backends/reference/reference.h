// The reference back end: each operation in plain float32. It is the definition that the fast back ends are tested
// against, so it shares none of their arithmetic, takes any shape, and allocates as it goes.
//
// It reads and fills only the `floats` form of activations, and stores keys as floats.
#pragma once

#include <memory>

#include "ops/backend.h"

namespace tandem::ops::reference {

struct Options {
    // If it is false, keys and index queries skip FP8, FP4 and 16-bit storage, which makes the logits nearly
    // continuous.
    bool cache_rounding = true;
};

std::unique_ptr<Backend> make_backend(const Options& options);

}  // namespace tandem::ops::reference
