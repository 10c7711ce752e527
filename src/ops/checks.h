// The parts of every family's checks. Each refuses a shape that the fast back ends do not support, naming the
// operation.
#pragma once

#include "ops/activations.h"

namespace tandem::ops {

// The rows are 16-byte aligned, and at least `width` apart.
void check_rows(const char* operation, const FloatRows& rows, int width);
// The width is a whole number of segments.
void check_width(const char* operation, int width);
void check_at_most(const char* operation, const char* what, int value, int limit);

}  // namespace tandem::ops
