// The launchers of the exchange operations.
#pragma once

#include "ops/backends/gpu/queue.h"
#include "ops/exchange/operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::gpu {

void add_exchange_kernels(KernelTable& table, const Queue& queue);

void run(const Queue& queue, const Dispatch& op);
void run(const Queue& queue, const FetchExperts& op);
void run(const Queue& queue, const PrefetchExpert& op);
void run(const Queue& queue, const Await& op);
void run(const Queue& queue, const Raise& op);
void run(const Queue& queue, const CopyRows& op);

}  // namespace tandem::ops::gpu
