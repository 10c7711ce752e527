// Opens the devices and workers that may own experts beside the main device. Only this folder includes it.
#pragma once

#include "base/sha256.h"
#include "engine/planner.h"

namespace tandem::engine {

// The items of --expert-device, or nothing for "auto" and "none". Refuses a malformed list, and a worker without a key.
std::vector<std::string> named_owners(const Options& options);
bool is_worker(std::string_view name);
void check_worker_key(std::string_view key);
// What a worker and its Tandem must both have. The result for a large file is noted in the user's cache.
Digest digest_for_workers(const ModelFile& file);

struct OwnerDevice {
    std::string id, title;
    std::optional<ops::DeviceHandle> local{};  // absent for a worker, and for a disk tier on the threads of a main CPU
    std::shared_ptr<experts::remote::Connection> worker{};

    [[nodiscard]] bool is_cpu() const { return id == "cpu"; }
    // In bytes a second, as measured.
    [[nodiscard]] double read_rate(const ops::Machine& machine) const;
};

// Opens those that the options name, or that "auto" means for so many bytes of cold experts.
std::vector<OwnerDevice> open_owner_devices(const PlanInputs& inputs, const experts::Workload& workload,
                                            uint64_t cold_bytes);
// The CPU, for the experts that no other owner has room for.
OwnerDevice open_spare_cpu(const ops::Machine& machine, const ops::DeviceSpec& main, int threads);

}  // namespace tandem::engine
