// The strings that JSON Schema's `pattern` and `format` allow.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/automaton.h"

namespace tandem::grammar {

// Returns the strings in which `pattern` finds a match. Refuses what parse_pattern does, and a pattern beyond the
// budget.
// Strings of more than `max_length` characters are left out.
Automaton compile_pattern(std::string_view pattern, Budget& budget, uint32_t max_length = unbounded);

// Returns a pattern for the usual spellings of a format, all of them valid, or nothing for an unknown format.
std::optional<std::string> pattern_of_format(std::string_view format);

}  // namespace tandem::grammar
