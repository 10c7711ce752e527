// DeepSeek's operations that only move data, for back ends whose memory is the host's.
#pragma once

#include "ops/kernel_table.h"

namespace tandem::ops::deepseek {

void add_host_kernels(KernelTable& table);

}  // namespace tandem::ops::deepseek
