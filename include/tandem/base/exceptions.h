// The two ways a command can go wrong. A message is one line that names the cause.
#pragma once

#include <stdexcept>

#include "tandem/base/export.h"

namespace tandem {

// The user's file, option or request cannot be used. Exit status 2.
struct TANDEM_API InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A file is not the one that its checksum stands for.
struct TANDEM_API ChecksumError : InputError {
    using InputError::InputError;
};

// The input was fine and the run failed. Exit status 1.
struct TANDEM_API RunError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

}  // namespace tandem
