// Finds, without sorting, the level at which the largest keys have gathered a given weight. One block takes part.
// The weights are integers, so the order of the atomic additions does not matter.
#pragma once

#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {

template <class Weight>
struct Level {
    uint32_t key;    // the largest for which the keys at or above it weigh `required` or more
    Weight missing;  // what the keys above it leave for those equal to it
};

// `required` is from 1 to the weight of all. weight_of(i) is asked only for keys that are still in question.
template <class Weight, class KeyOf, class WeightOf>
TANDEM_DEVICE Level<Weight> find_level(int count, Weight required, KeyOf key_of, WeightOf weight_of) {
    constexpr int bins = 256, bins_per_lane = bins / warp_size;
    __shared__ Weight histogram[bins];
    __shared__ Level<Weight> found;
    Level<Weight> level{0, required};
    for (int shift = 24; shift >= 0; shift -= 8) {
        for (int bin = int(threadIdx.x); bin < bins; bin += int(blockDim.x)) histogram[bin] = 0;
        __syncthreads();
#pragma unroll 4
        for (int i = int(threadIdx.x); i < count; i += int(blockDim.x)) {
            const uint32_t key = key_of(i);
            if (((key ^ level.key) >> shift) >= bins) continue;
            if (const Weight weight = weight_of(i); weight > 0) atomicAdd(&histogram[(key >> shift) % bins], weight);
        }
        __syncthreads();
        if (warp_index() == 0) {
            const int top = bins - 1 - bins_per_lane * lane_index();
            Weight own = 0;
            for (int i = 0; i < bins_per_lane; ++i) own += histogram[top - i];
            Weight above = sum_of_earlier_lanes(own);
            for (int i = 0; i < bins_per_lane; ++i) {
                const Weight through = above + histogram[top - i];
                if (above < level.missing && (through >= level.missing || top == i))
                    found = {level.key | uint32_t(top - i) << shift, level.missing - above};
                above = through;
            }
        }
        __syncthreads();
        level = found;
    }
    return level;
}

}  // namespace tandem::ops::gpu
