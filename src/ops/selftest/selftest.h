// Compares a device's operations with the reference. Both forms prepare the device for limits of their own.
#pragma once

#include "ops/selftest/conformance.h"

namespace tandem::selftest {

// Tests every operation, with every weight type, in decode and in prefill. Reports each outcome when it is known.
void run_all(ops::Backend& device, const std::function<void(const Outcome&)>& report);

// Tests one small case of each kind of kernel, with these weight types. The last is also tried as an expert.
Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types);
// The same, but only for the families of operations that a model with these limits uses.
Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types, const ops::Limits& model);

}  // namespace tandem::selftest
