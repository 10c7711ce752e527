// DeepSeek's operations on the CPU.
#pragma once

#include "ops/backends/cpu/workers.h"
#include "ops/kernel_table.h"

namespace tandem::ops::deepseek::cpu {

void add_kernels(KernelTable& table, ops::cpu::Workers& workers);

}  // namespace tandem::ops::deepseek::cpu
