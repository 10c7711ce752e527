// Gets the devices ready: chooses, tunes and tests them. Only this folder includes it.
#pragma once

#include "hardware/machine.h"
#include "models/deepseek4/tensors.h"
#include "tandem/engine/plan.h"

namespace tandem::engine {

// This one, or the profile's if that may stand in for devices that are absent.
hardware::Machine machine_for(const Options& options);

// `weight_bytes` are those of the model and its drafter.
std::unique_ptr<ops::Backend> open_main(const hardware::Machine& machine, const Options& options,
                                        const models::Tensors& tensors, uint64_t weight_bytes);
uint64_t routed_expert_bytes(const models::Tensors& tensors);

// Gives a GPU its tile choices, and the plan their source and any notes.
void apply_tuning(ops::Backend& device, const Options& options, Plan& plan);

// Refuses a GPU that fails the short self-test with the model's weight types.
void test_at_start(ops::Backend& device, const models::Tensors& tensors);

}  // namespace tandem::engine
