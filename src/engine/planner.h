// Makes the plan, so that what starts can finish. Only this folder includes it.
#pragma once

#include "models/model.h"
#include "ops/backends/devices/machine.h"
#include "tandem/engine/model_file.h"
#include "tandem/engine/plan.h"

namespace tandem::engine {

// The other owners of experts, before anything is loaded.
struct PlannedOwners {
    std::vector<ops::DeviceHandle> devices;  // of those that have a back end of their own
    experts::Assignment assignment;
};

struct PlanInputs {
    const ModelFile& file;
    const models::Architecture& model;
    const Options& options;
    const ops::Machine& machine;
    const ops::DeviceHandle& main;
};

// Opens other owners if they are asked for or needed. Refuses what does not fit, and names the option that helps.
Plan make_plan(const PlanInputs& inputs, std::optional<PlannedOwners>& others);
models::Capacity capacity_of(const Plan& plan);

inline uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

// What a plan may take of a device.
struct Budget {
    Budget(const ops::Machine& machine, const ops::DeviceSpec& spec, std::optional<uint64_t> cap);

    // Says so if an integrated GPU's pool does not hold what is planned for it.
    void note_pool(uint64_t planned, std::vector<std::string>& notes) const;

    device::DeviceInfo device;
    ops::Room room;
    uint64_t reserve;  // for a GPU's driver
    uint64_t free;
    uint64_t bytes;  // within the cap too
};

struct HotnessTables {
    explicit HotnessTables(const PlanInputs& inputs);

    std::optional<experts::Hotness> prefill, decode;
};

// Fills what a plan without experts leaves of its budget, and finds room for the rest.
PlannedOwners divide_experts(const PlanInputs& inputs, const HotnessTables& tables, Plan& plan);

// The least that the main device needs beside a plan without experts.
uint64_t least_for_experts(const PlanInputs& inputs, const Plan& plan);

}  // namespace tandem::engine
