// Finds an owner and memory for each cold expert. Only this folder includes it.
#pragma once

#include "engine/owner_devices.h"

namespace tandem::engine {

struct ColdPlan {
    std::vector<experts::Share> shares;
    std::vector<OwnerPlan> described;        // for each share
    std::vector<ops::DeviceHandle> devices;  // of those shares that have a back end
    std::vector<std::string> notes;
    std::function<experts::Share(uint64_t bytes)> standby;

    // Whether a CPU has experts in host memory, from where prefill can stream them.
    [[nodiscard]] bool has_source() const;
};

// `assignment` has the hot experts, and `on_main` is all that is planned on the main device. Experts for which the
// devices have no room go to a CPU, which reads them from the file if they do not fit host memory either.
ColdPlan plan_cold_experts(const PlanInputs& inputs, const experts::Workload& workload,
                           const experts::Assignment& assignment, uint64_t on_main, std::vector<OwnerDevice> devices);

// Whether a main CPU would not keep all its experts in memory.
bool is_short_of_host_memory(const PlanInputs& inputs);

}  // namespace tandem::engine
