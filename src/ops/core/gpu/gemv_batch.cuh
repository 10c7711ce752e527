// The input rows that a block of a GEMV multiplies: up to eight rows of the step, or routes to one expert.
#pragma once

#include "ops/core/gpu/products.cuh"

namespace tandem::ops::gpu {

struct OwnBatch {
    int expert, count;
    int row;  // of the output, for this lane's column

    // `sums` are laid out as in segment_product.cuh.
    TANDEM_DEVICE void store(const OutputPair& out, float4 sums) const {
        const int t = lane_index() % 4;
        out.store(2 * t < count, from_lane(row, 8 * t), sums.x, sums.z);
        out.store(2 * t + 1 < count, from_lane(row, 8 * t + 4), sums.y, sums.w);
    }
};

// A step with few routes does not sort them. Each route's block finds the other routes to its expert, and every eighth
// of those leads a batch.
TANDEM_DEVICE OwnBatch batch_of_route(const RouteList& list, int route) {
    static_assert(most_unsorted_routes == 2 * warp_size);
    const auto expert_of = [&](int index) { return index < list.batch_count ? list.chosen[index] : no_expert; };
    const int expert = expert_of(route), low = expert_of(lane_index()), high = expert_of(warp_size + lane_index());
    const uint64_t same = lanes_where(low == expert) | uint64_t(lanes_where(high == expert)) << warp_size;
    uint64_t later = same >> route;
    const int remaining = __popcll(later);
    if (expert == no_expert || (__popcll(same) - remaining) % gemv_batch != 0) return {};
    for (int place = 0; place < min(lane_index() / 4, remaining - 1); ++place) later &= later - 1;
    return {expert, min(remaining, gemv_batch), route + int(__popcll((later - 1) & ~later))};
}

TANDEM_DEVICE OwnBatch own_batch(const Products& p) {
    if (p.list.chosen != nullptr) return batch_of_route(p.list, int(blockIdx.y));
    const Batch batch = p.batch(int(blockIdx.y), gemv_batch);
    return {batch.expert, batch.count, batch.count > 0 ? p.output_row(batch, lane_index() / 4) : 0};
}

}  // namespace tandem::ops::gpu
