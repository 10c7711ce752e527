// What a sublayer adds to the residual stream.
#pragma once

#include "ops/core/operations.h"
#include "ops/core/reference/vectors.h"

namespace tandem::ops::reference {

// The y of SublayerOutput for one row.
Vector sublayer_output(const SublayerOutput& finished, int row, size_t width);

}  // namespace tandem::ops::reference
