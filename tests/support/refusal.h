// Checks on how bad input is refused.
#pragma once

#include <string>

#include "base/error.h"

namespace tandem::test {

// Returns the message of the InputError that `action` throws, or "" if it throws none.
template <class Action>
std::string refusal(const Action& action) {
    try {
        action();
    } catch (const InputError& error) {
        return error.what();
    }
    return "";
}

}  // namespace tandem::test
