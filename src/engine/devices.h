// Gets the devices ready: chooses, tunes and tests them. Only this folder includes it.
#pragma once

#include "models/architecture.h"
#include "ops/backends/devices/machine.h"
#include "tandem/engine/plan.h"

namespace tandem::engine {

// Returns this machine, or the profile's if that may stand in for devices that are absent.
ops::Machine machine_for(const Options& options);

// `weight_bytes` are those of the model and its drafter.
ops::DeviceHandle open_main(const ops::Machine& machine, const Options& options, const models::Architecture& model,
                            uint64_t weight_bytes);

// Gives a GPU its tile choices, and the plan their source and any notes.
void apply_tuning(const ops::DeviceHandle& device, const Options& options, Plan& plan);

// Refuses a GPU that fails the short self-test with the model's weight types and families of operations. A GPU
// whose graphs are faulty stops capturing them, and the result is then a note for the user.
[[nodiscard]] std::optional<std::string> test_at_start(ops::Backend& device, const models::Architecture& model);

}  // namespace tandem::engine
