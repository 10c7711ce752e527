// The CPU kernels of grouped-query attention. Each does one task on one thread.
#pragma once

#include "ops/backends/cpu/kernels.h"
#include "ops/gqa/operations.h"

namespace tandem::ops::gqa::cpu {

using namespace ops::cpu;

// A row's keys are cut into splits, which are dealt to the partitions in turn. A partition's softmax needs nothing of
// the others, so threads can share one head of one row. Both numbers are part of the summation order.
constexpr int split_keys = 64;
constexpr int partition_count = 8;

// How many queries, counted as rows times heads, share one conversion of a split to floats.
constexpr int batch_queries = 96;

// The unnormalised softmax of one query over some of its keys: Σ e^(score − largest), and the values weighted likewise.
struct PartialSoftmax {
    float largest, total;
};

// Where tasks leave their partial results: `slots` of them for each head of each row from `first_row`.
struct Partials {
    PartialSoftmax* softmax;  // [rows][heads][slots]
    float* sums;              // [rows][heads][slots][head_width]
    int first_row;
    int slots;  // 1, for all partitions merged, or `partition_count`

    [[nodiscard]] TANDEM_PORTABLE size_t index(const Attend& op, int row, int head, int slot) const {
        return (size_t(row - first_row) * op.heads + head) * slots + slot;
    }
};

struct Kernels {
    void (*append_kv)(const AppendKv& op, int row);
    // Fills one slot for every query head of these rows that reads `kv_head`.
    void (*attend)(const Attend& op, Range rows, int kv_head, int slot, const Partials& partials, Workspace& workspace);
    // Merges a row's slots, and writes its output.
    void (*finish_attention)(const Attend& op, int row, const Partials& partials);
};

TANDEM_KERNEL_TABLES

}  // namespace tandem::ops::gqa::cpu
