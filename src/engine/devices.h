// Gets the devices ready: chooses, tunes and tests them. Only this folder includes it.
#pragma once

#include "hardware/machine.h"
#include "models/architecture.h"
#include "tandem/engine/plan.h"

namespace tandem::engine {

// Returns this machine, or the profile's if that may stand in for devices that are absent.
hardware::Machine machine_for(const Options& options);

// `weight_bytes` are those of the model and its drafter.
std::unique_ptr<ops::Backend> open_main(const hardware::Machine& machine, const Options& options,
                                        const models::Architecture& model, uint64_t weight_bytes);

// Gives a GPU its tile choices, and the plan their source and any notes.
void apply_tuning(ops::Backend& device, const Options& options, Plan& plan);

// Refuses a GPU that fails the short self-test with the model's weight types.
void test_at_start(ops::Backend& device, const models::Architecture& model);

}  // namespace tandem::engine
