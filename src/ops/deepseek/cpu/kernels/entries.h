// The functions of one instruction set's table. `Kernels` describes them.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/deepseek/cpu/kernels.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {

using namespace ops::cpu::TANDEM_INSTRUCTION_SET;

void update_streams(const MixStreams& op, int row, Range columns);
void read_streams(const MixStreams& op, int row, const float* projected, Workspace& workspace);
void weigh_streams(const WeighStreams& op, int row, const float* projected);
void merge_streams(const MergeStreams& op, int row, Workspace& workspace);
void add_engram(const AddEngram& op, int row, int stream);
void store_keys(const StoreKeys& op, int row);
void pool_row(const PoolRows& op, int row);
void store_index_key(const StoreIndexKeys& op, int row);
void make_index_queries(const SelectKeys& op, int row, Range heads, IndexQuery* row_queries);
void score_index_keys(const SelectKeys& op, int row, const IndexQuery* row_queries, Range keys, uint32_t* row_scores);
void attend(const Attend& op, int row, Range heads, Workspace& workspace);

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
