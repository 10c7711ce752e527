// Reads a regular expression in JavaScript's syntax, which is JSON Schema's.
#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"

namespace tandem::grammar {

struct Expression {
    enum class Kind { Characters, Start, End, Sequence, Choice, Repeat, Ahead, NotAhead };

    Kind kind;
    std::vector<CharRange> characters{};
    std::vector<Expression> parts{};
    uint32_t least = 0, most = 0;  // of a Repeat
};

// Refuses bad syntax, back references, looking behind, word boundaries, Unicode properties and flags.
Expression parse_pattern(std::string_view pattern);

}  // namespace tandem::grammar
