// The speeds of the owners and of the link between them, measured at load, and the cost model that divides work by
// them.
#pragma once

#include <chrono>
#include <optional>

#include "experts/expert_store.h"
#include "experts/stage_planner.h"

namespace tandem::experts {

// The latency of a dispatch and a combine with 16 KiB each way and no work between, measured over PCIe 5.
constexpr double exchange_seconds = 10e-6;

// Costs in seconds for each byte of an expert's weights.
struct OwnerRates {
    double read = 0;      // for an expert with one row: a GEMV, bound by memory
    double multiply = 0;  // for each row of an expert with many: a GEMM, bound by arithmetic

    // The time for `routes` that fall on `experts` different experts.
    [[nodiscard]] double seconds(double experts, double routes, uint64_t expert_bytes) const {
        return (experts * read + (routes - experts) * multiply) * double(expert_bytes);
    }
};

struct OwnerCosts {
    std::optional<OwnerRates> rates{};  // absent for an owner without experts
    bool reads_disk = false, is_remote = false;
};

// Generous bounds, for timeouts: on computing so many routes, and on reading so many experts from a slow disk.
std::chrono::milliseconds time_to_compute(const Workload& workload, const OwnerCosts& costs, int routes);
std::chrono::milliseconds time_to_read(const Workload& workload, int experts);

// Seconds for each byte while main fetches and the peer reads, which may slow each other. 0 if main cannot fetch.
struct FetchRates {
    double main = 0, peer = 0;
};

struct Rates {
    OwnerRates main, peer;
    double link = 0;  // in seconds for each byte; 0 where cold experts cannot be streamed
    FetchRates fetching{};
};

// Times some of the store's experts, or gives nothing if the store is empty.
std::optional<OwnerRates> measure_owner(ops::Backend& backend, const Workload& workload, const ExpertStore& store);

// Measures `OwnerRates::read` alone. `concurrent` starts competing work before each trial, and is told the layer and
// how many experts the trial reads.
using ConcurrentWork = std::function<void(int layer, int experts)>;
double measure_reading(ops::Backend& backend, const Workload& workload, const ExpertStore& store,
                       const ConcurrentWork& concurrent);

// How many of a layer's routes main should keep, if the peer could take any of them.
int main_quota(const Workload& workload, const Rates& rates, int rows);

// What the peer should take of the shared expert's width in decode, when main has `hot_share` of the routes.
// A model without a shared expert gets an empty split.
Split shared_expert_split(const Workload& workload, const Rates& rates, double hot_share);

}  // namespace tandem::experts
