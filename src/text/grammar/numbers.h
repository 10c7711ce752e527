// The spellings of the numbers between two bounds.
#pragma once

#include <compare>
#include <limits>

#include "text/grammar/automaton.h"

namespace tandem::grammar {

// Both ends are included. A long double holds every double and 64-bit integer, with room between them for the
// neighbour that stands for an exclusive bound.
struct NumberRange {
    long double low = -std::numeric_limits<long double>::infinity();
    long double high = std::numeric_limits<long double>::infinity();
    bool whole = false;

    auto operator<=>(const NumberRange&) const = default;
};

// Each spelling is in range, also after rounding to a double.
Automaton spell_numbers(NumberRange range, Budget& budget);

}  // namespace tandem::grammar
