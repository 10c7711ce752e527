// Divides the cold experts among the owners beside the main device. It knows nothing of devices.
#pragma once

#include "experts/hot_sets.h"

namespace tandem::experts {

struct Bidder {
    double rate;    // at which it reads, in any one unit
    uint64_t room;  // for weights
    int layers;     // it can own experts of the first so many
};

struct Division {
    std::vector<HotSets> shares;  // of each bidder, with ascending ids
    HotSets left_over;            // for which none had room
};

// A layer waits for its slowest owner. So each expert, from the most used, goes to the owner with room that would
// finish its part of that layer soonest. An owner that takes longer for one of a row's `routes` than the fastest for
// all of them gets only what the faster ones have no room for.
Division divide_cold_experts(const Hotness& hotness, const HotSets& hot, std::span<const uint64_t> expert_bytes,
                             std::vector<Bidder> bidders, int routes);

}  // namespace tandem::experts
