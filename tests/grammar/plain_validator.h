// JSON Schema read keyword by keyword, with none of the compiler's code.
#pragma once

#include "base/json.h"

namespace tandem::test {

// Patterns go to the C library, so they must mean the same as POSIX extended expressions. Formats are not checked.
bool is_valid(const Json& value, const Json& schema, const Json& root);

}  // namespace tandem::test
