// The small models and sizes that the tests of several owners share.
#pragma once

#include "engine/rig.h"

namespace tandem::test::owners {

// ThreadSanitizer makes each row a hundred times slower, so it gets only the narrowest and the widest step.
#ifdef __SANITIZE_THREAD__
constexpr int row_stride = 7, decoded_rows = 9, length = 25, wanted_swaps = 8;
#else
constexpr int row_stride = 1, decoded_rows = 36, length = 58, wanted_swaps = 24;
#endif
constexpr int expert_count = 48, layer_count = 4;
inline const models::SyntheticOptions many_experts{.layers = layer_count, .expert_count = expert_count};
inline const models::SyntheticOptions many_granite_experts{
    .preset = "granite-tiny", .layers = layer_count, .expert_count = expert_count};
inline const models::Capacity capacity{.context = length, .chunk = 12, .batches = 2};

inline experts::HotSets first_of_each_layer(int count) {
    return top_of_each_layer(experts::Hotness(layer_count, expert_count), count);
}

inline Split split_of(experts::HotSets hot, bool adaptive = false, experts::Holds holds = experts::Holds::Cold,
                      int slots = 9) {
    return {std::move(hot), holds, slots, adaptive, {layer_count, expert_count}, std::chrono::seconds(60)};
}

// Its prior favours the other end, so every hot expert leaves.
inline Split restless_split(experts::Holds holds = experts::Holds::Cold, int slots = 9) {
    Split split = split_of(first_of_each_layer(12), true, holds, slots);
    for (std::vector<uint64_t>& counts : split.prior.counts) std::fill(counts.end() - 12, counts.end(), 1000);
    return split;
}

}  // namespace tandem::test::owners
