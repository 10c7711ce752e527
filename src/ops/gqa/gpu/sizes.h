// The scratch that the GPU kernels of grouped-query attention need.
#pragma once

#include "ops/backends/gpu/target.h"
#include "ops/gqa/gpu/splits.h"
#include "ops/limits.h"

namespace tandem::ops::gqa::gpu {

using namespace ops::gpu;

// Of one head over some keys, in powers of two: the largest score, and the sum of 2^(score - largest).
struct alignas(8) Softmax {
    float largest, sum;
};

// The results of each split, for the kernel that merges them.
struct SplitBuffers {
    int splits;          // an upper bound
    Softmax* softmaxes;  // [row][head][split]
    float* sums;         // [row][head][split][head_width]

    SplitBuffers(Arena& arena, int rows, int heads, int head_width, int context);
};

size_t scratch_bytes(const ops::Limits& limits);

}  // namespace tandem::ops::gqa::gpu
