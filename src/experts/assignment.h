// What the planner decides about a model's experts: which owner starts with each, and how they may move.
#pragma once

#include <chrono>
#include <optional>

#include "experts/hot_sets.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

enum class PeerHolds {
    Cold,     // one copy of the experts that main lacks
    All,      // a copy of every expert, so that it can take hot routes too
    Mapping,  // no copy: a CPU reads the experts where the file is mapped
};

struct Assignment {
    HotSets hot;
    PeerHolds peer_holds = PeerHolds::Cold;
    int transit_slots = 0;  // experts that each of main's two transit areas holds
    bool adaptive = true;
    Hotness prior;  // all zeros without a hotness table
    // How long the second owner may show no progress, beyond what its work should take.
    std::chrono::milliseconds timeout{5000};
    std::optional<ops::FetchQuota> fetch_quota{};  // replaces the quota that follows from the measured rates
};

}  // namespace tandem::experts
