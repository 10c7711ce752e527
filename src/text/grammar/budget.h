// Bounds the time and memory that compiling a request's schemas may take.
#pragma once

#include <cstddef>

#include "base/error.h"

namespace tandem::grammar {

// The budget counts steps, not seconds, so a schema is accepted on every machine or on none.
class Budget {
public:
    void spend(size_t steps) {
        if (steps > left_) refuse("too complex to enforce: simplify its patterns, enums or nested alternatives");
        left_ -= steps;
    }

private:
    size_t left_ = 20'000'000;
};

}  // namespace tandem::grammar
