// The memory and the work that follow from an architecture and a capacity.
#pragma once

#include "models/architecture.h"

namespace tandem::models {

// In bytes of the back end's memory. Weights that are used where they are mapped take none.
struct MemoryPlan {
    uint64_t weights = 0, state = 0, scratch = 0;

    [[nodiscard]] uint64_t total() const { return weights + state + scratch; }
};

// Reads no weights and allocates nothing on the device. Refuses what the device cannot run. With `divided`, the routed
// experts are left out, since the owners plan for those.
MemoryPlan plan_memory(const Architecture& model, const ops::DeviceSpec& device, const Capacity& capacity,
                       bool divided = false);

Weights place_weights(const Architecture& model, const ops::DeviceSpec& device, ops::Arena& arena, bool divided);
StepBuffers take_step_buffers(const Architecture& model, const ops::DeviceSpec& device, const Capacity& capacity,
                              ops::Arena& arena);

ops::Limits limits_of(const Architecture& model, const Capacity& capacity);
experts::Workload workload_of(const Architecture& model, const Capacity& capacity);

}  // namespace tandem::models
