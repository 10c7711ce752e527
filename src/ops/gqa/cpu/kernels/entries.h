// The functions of one instruction set's table of grouped-query attention. `Kernels` describes them.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/gqa/cpu/kernels.h"

namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET {

void append_kv(const AppendKv& op, int row);
void attend(const Attend& op, Range rows, int kv_head, int slot, const Partials& partials, Workspace& workspace);
void finish_attention(const Attend& op, int row, const Partials& partials);

}  // namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET
