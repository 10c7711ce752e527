// The scratch that the GPU kernels of DeepSeek's operations need.
#pragma once

#include "ops/backends/gpu/target.h"
#include "ops/limits.h"

namespace tandem::ops::deepseek::gpu {

using namespace ops::gpu;

// Unpacked, 64 keys alone would exceed the 64 KiB of shared memory that AMD's blocks have.
constexpr int keys_in_split(bool small_shared_memory) { return small_shared_memory ? 32 : 64; }

// Up to this many rows cannot fill the device, so attention gives each split of their keys a block.
constexpr int most_split_rows = 16;

struct SplitBuffers {
    int splits;        // a bound
    float* softmaxes;  // [row][head][split][2]
    float* sums;       // [row][head][split][512]

    SplitBuffers(Arena& arena, int rows, int heads, int split_count);
};

struct IndexBuffers {
    static constexpr int head_tile = 8;
    static constexpr size_t most_scores = size_t{32} << 20;
    int head_tiles, score_stride;
    uint16_t* queries;
    float* weights;  // [rows][head_tiles · 8], scaled, and 0 beyond the last head
    float* scores;   // [rows of a pass][score_stride]

    IndexBuffers(Arena& arena, int rows, int heads, int keys);
};

// A hyper-connection leaves 32 partial sums, its shares, for each slice of a row.
constexpr int slice_columns = 128;
float* take_shares(Arena& arena, int rows, int width);

size_t scratch_bytes(const Target& target, const ops::Limits& limits);

}  // namespace tandem::ops::deepseek::gpu
