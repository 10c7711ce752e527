// Compares a device's operations with the reference. Both forms prepare the device for limits of their own.
#pragma once

#include "ops/selftest/conformance.h"

namespace tandem::selftest {

using Suites = std::vector<const Suite*>;

// Gives the suites of the families that a model with these limits uses.
Suites suites_for(const ops::Limits& model);
Suites all_suites();

// Tests every operation, with every weight type, in decode and in prefill. Reports each outcome when it is known.
void run_all(ops::Backend& device, const std::function<void(const Outcome&)>& report);

// Tests one small case of each kind of kernel, with these weight types. The last is also tried as an expert.
Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types,
                       const Suites& suites = all_suites());

// Replays a graph as long as a real step's. The full self-test includes it, and the short form does not.
Outcome run_long_graph(ops::Backend& device);

// Hashes the device's results for wide batches and long contexts, with a model's sizes and weight types. It leaves the
// device prepared for other limits.
Digest probe_arithmetic(ops::Backend& device, const ops::Limits& model, std::span<const gguf::TensorType> types);

}  // namespace tandem::selftest
