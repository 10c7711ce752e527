// How an operation says that it does not need the ones just before it.
#pragma once

#include <cstdint>

namespace tandem::ops {

// A point between two operations. An operation that names it as `after` needs only those before that point, and those
// in between do not touch what it writes, so a back end may overlap them.
struct Dependency {
    uint64_t index = UINT64_MAX;  // by default, the call itself
};

}  // namespace tandem::ops
