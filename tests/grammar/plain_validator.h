// JSON Schema read keyword by keyword, with none of the compiler's code.
#pragma once

#include "text/json.h"

namespace tandem::test {

// Patterns go to the C library, so they must mean the same as POSIX extended expressions. Formats are not checked.
bool is_valid(const text::Json& value, const text::Json& schema, const text::Json& root);

}  // namespace tandem::test
