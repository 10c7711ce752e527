// The core operations on the CPU.
#pragma once

#include "ops/backends/cpu/workers.h"
#include "ops/kernel_table.h"

namespace tandem::ops::cpu {

void add_core_kernels(KernelTable& table, Workers& workers);

}  // namespace tandem::ops::cpu
