// Compares a device's operations with the reference. Both forms prepare the device for limits of their own.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ops/backend.h"

namespace tandem::selftest {

// Of one operation, or a few that belong together.
struct Outcome {
    std::string name;
    int cases = 0;
    std::vector<std::string> faults{};  // each of a few lines
    std::string skipped{};              // why, if it was
    double seconds = 0;
};

// Every operation, with every weight type, in decode and in prefill. Reports each outcome when it is known.
void run_all(ops::Backend& device, const std::function<void(const Outcome&)>& report);

// A small case of each kind of kernel, with these weight types. The last is also tried as an expert.
Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types);

}  // namespace tandem::selftest
