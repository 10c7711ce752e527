// The two ways a command can go wrong. A message is one line that names the cause.
#pragma once

#include <stdexcept>

namespace tandem {

// The user's file, option or request cannot be used. Exit status 2.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A file is not the one that its checksum stands for.
struct ChecksumError : InputError {
    using InputError::InputError;
};

// The input was fine and the run failed. Exit status 1.
struct RunError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

}  // namespace tandem
