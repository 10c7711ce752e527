// The CPU kernels of DeepSeek's operations.
#pragma once

#include "ops/backends/cpu/kernels.h"
#include "ops/deepseek/packed_keys.h"
#include "ops/deepseek/v41_operations.h"

namespace tandem::ops::deepseek::cpu {

using namespace ops::cpu;

constexpr int max_attention_heads = 64;  // of one task

// One head of an index query, rounded to FP4. Value j of a block is codes[block][j % 2][j / 2] · scale / 2.
struct IndexQuery {
    static constexpr int blocks = index_width / fp4_block;

    int8_t codes[blocks][2][fp4_block / 2];
    int32_t starts[blocks];  // cancels the bias of the keys' codes
    float scales[blocks];
    float weight;
};

struct Kernels {
    // Columns are whole segments.
    void (*update_streams)(const MixStreams& op, int row, Range columns);
    // `projected` is the projection of the row's streams, before their norm.
    void (*read_streams)(const MixStreams& op, int row, const float* projected, Workspace& workspace);
    void (*weigh_streams)(const WeighStreams& op, int row, const float* projected);
    void (*merge_streams)(const MergeStreams& op, int row, Workspace& workspace);
    void (*add_engram)(const AddEngram& op, int row, int stream);

    void (*store_keys)(const StoreKeys& op, int row);
    void (*pool_row)(const PoolRows& op, int row);
    void (*store_index_key)(const StoreIndexKeys& op, int row);
    void (*make_index_queries)(const SelectKeys& op, int row, Range heads, IndexQuery* row_queries);
    // Writes the ordered_key of each score. Keys begin at a multiple of 16, and are rounded up to one.
    void (*score_index_keys)(const SelectKeys& op, int row, const IndexQuery* row_queries, Range keys,
                             uint32_t* row_scores);
    void (*attend)(const Attend& op, int row, Range heads, Workspace& workspace);
};

TANDEM_KERNEL_TABLES

}  // namespace tandem::ops::deepseek::cpu
