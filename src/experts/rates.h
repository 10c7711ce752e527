// What the owners and the link between them were measured to do at start, and the divisions that follow from it.
#pragma once

#include <optional>

#include "experts/expert_store.h"
#include "experts/stage_planner.h"

namespace tandem::experts {

// In seconds for each byte of an expert.
struct OwnerRates {
    double read = 0;      // of one that has a single row, when memory sets the speed
    double multiply = 0;  // for each row of one that has many

    // For `routes` that fall on `experts` different experts.
    [[nodiscard]] double seconds(double experts, double routes, uint64_t expert_bytes) const {
        return (experts * read + (routes - experts) * multiply) * double(expert_bytes);
    }
};

// Likewise, while main borrows and the peer reads, which may slow each other. 0 where main cannot borrow.
struct BorrowingRates {
    double main = 0, peer = 0;
};

struct Rates {
    OwnerRates main, peer;
    double link = 0;  // in seconds for each byte; 0 where cold experts cannot be streamed
    BorrowingRates borrowing{};
};

// Runs some of the store's experts. None if it is empty.
std::optional<OwnerRates> measure_owner(ops::Backend& backend, const Workload& workload, const ExpertStore& store);

// Its `read` alone. `meanwhile` starts other work before each trial, and is told the layer and how many experts are
// read.
using Meanwhile = std::function<void(int layer, int experts)>;
double measure_reading(ops::Backend& backend, const Workload& workload, const ExpertStore& store,
                       const Meanwhile& meanwhile);

// How many of a layer's routes main should keep, if the peer could take any of them.
int main_quota(const Workload& workload, const Rates& rates, int rows);

// The loans, of at most `slots` experts, that end a layer of a step soonest. None if `cold` experts are so few that
// most steps would only pay for looking.
std::optional<ops::FetchQuota> plan_loans(const Workload& workload, int layer, const Rates& rates, int rows, int cold,
                                          int slots);

// The cold experts that should cross the link for `batches` batches of `rows` in all, the most used first. The peer
// computes the rest. `shares` is each expert's chance of a route, and `hot` is null for the cold ones.
std::vector<int> experts_to_stream(const Workload& workload, int layer, const Rates& rates, int rows, int batches,
                                   std::span<const double> shares, std::span<const std::byte* const> hot);

// What the peer should take of the shared expert's width in decode, when main has `hot_share` of the routes.
Split shared_expert_split(const Workload& workload, const Rates& rates, double hot_share);

}  // namespace tandem::experts
