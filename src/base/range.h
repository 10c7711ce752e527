// Refuses an option's value that is out of range.
#pragma once

#include "base/error.h"

namespace tandem {

// The comparison is written so that a NaN is refused too.
template <class T>
void check_range(const char* name, T value, T low, T high) {
    if (!(value >= low && value <= high)) refuse("{} must be from {} to {}, not {}", name, low, high, value);
}

}  // namespace tandem
