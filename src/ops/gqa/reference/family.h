// The definitions of grouped-query attention.
#pragma once

#include "ops/backends/reference/reference.h"
#include "ops/kernel_table.h"

namespace tandem::ops::gqa::reference {

void add_kernels(KernelTable& table, const ops::reference::Options& options);

}  // namespace tandem::ops::gqa::reference
