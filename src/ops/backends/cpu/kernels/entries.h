// The functions of one instruction set's table. `Kernels` describes them.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

void multiply_quantised(const ProductJob& job, Range rows, Range outputs, Workspace& workspace);
void multiply_floats(const ProductJob& job, Range rows, Range outputs);
void quantise(const Quantise& op, int row, Workspace& workspace);
void activate(const Activate& op, int row, Range columns);
void update_streams(const MixStreams& op, int row, Range columns);
void read_streams(const MixStreams& op, int row, const float* projected, Workspace& workspace);
void store_keys(const StoreKeys& op, int row);
void make_index_queries(const SelectKeys& op, int row, Range heads, IndexQuery* row_queries);
void score_index_keys(const SelectKeys& op, int row, const IndexQuery* row_queries, Range keys, uint32_t* row_scores);
void attend(const Attend& op, int row, Range heads, Workspace& workspace);
void route(const Route& op, int row);
uint32_t checksum(const std::byte* data, size_t bytes, int streams, bool fetch);

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
