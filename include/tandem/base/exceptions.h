// The exceptions that Tandem throws. A message is one line that names the cause.
#pragma once

#include <stdexcept>

#include "tandem/base/export.h"

namespace tandem {

// The user's file, option or request cannot be used. The program exits with status 2.
struct TANDEM_API InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A file does not match its checksum.
struct TANDEM_API ChecksumError : InputError {
    using InputError::InputError;
};

// The input was fine and the run failed. The program exits with status 1.
struct TANDEM_API RunError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

}  // namespace tandem
