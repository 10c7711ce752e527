// Grouped-query attention on the CPU.
#pragma once

#include "ops/backends/cpu/workers.h"
#include "ops/kernel_table.h"

namespace tandem::ops::gqa::cpu {

void add_kernels(KernelTable& table, ops::cpu::Workers& workers);

}  // namespace tandem::ops::gqa::cpu
