// Throws the two kinds of error, with a formatted message.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "tandem/base/exceptions.h"

namespace tandem {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
    throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw RunError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem
