// The functions of one instruction set's table. `Kernels` describes them.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

void multiply_quantised(const ProductJob& job, Range rows, Range outputs, Workspace& workspace);
void multiply_floats(const ProductJob& job, Range rows, Range outputs);
void quantise(const Quantise& op, int row, Workspace& workspace);
void add_norm(const AddNorm& op, int row, Workspace& workspace);
void activate(const Activate& op, int row, Range columns);
void route(const Route& op, int row);
uint32_t checksum(const std::byte* data, size_t bytes, int streams, bool fetch);

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
