// The launchers of grouped-query attention.
#pragma once

#include "ops/backends/gpu/queue.h"
#include "ops/gqa/gpu/sizes.h"
#include "ops/gqa/operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::gqa::gpu {

void add_kernels(KernelTable& table, const Queue& queue);

void run(const Queue& queue, const AppendKv& op);
void run(const Queue& queue, const Attend& op);

}  // namespace tandem::ops::gqa::gpu
