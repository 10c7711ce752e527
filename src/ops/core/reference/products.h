// The matrix product that dense layers and experts share.
#pragma once

#include "ops/core/reference/vectors.h"

namespace tandem::ops::reference {

// `count` rows of a matrix as a matrix of their own. The rows of stacked matrices are numbered through.
Matrix rows_of(const Matrix& matrix, size_t first, int count);

// outputs[i] = matrix · inputs[i]
void apply(const Matrix& matrix, std::span<const View> inputs, std::span<const Span> outputs);

}  // namespace tandem::ops::reference
