// The two ways a command can go wrong. A message is one line that names the cause.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tandem {

// The user's file, option or request cannot be used. Exit status 2.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The input was fine and the run failed. Exit status 1.
struct RunError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
    throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw RunError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem
