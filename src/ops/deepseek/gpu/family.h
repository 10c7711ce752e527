// The launchers of DeepSeek's operations.
#pragma once

#include "ops/backends/gpu/queue.h"
#include "ops/deepseek/gpu/sizes.h"
#include "ops/deepseek/v41_operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::deepseek::gpu {

void add_kernels(KernelTable& table, const Queue& queue);

void run(const Queue& queue, const MixStreams& op);
void run(const Queue& queue, const StoreKeys& op);
void run(const Queue& queue, const SelectKeys& op);
void run(const Queue& queue, const Attend& op);
void run(const Queue& queue, const AppendKv& op);
void run(const Queue& queue, const SnapshotKv& op);
void run(const Queue& queue, const Accept& op);
void run(const Queue& queue, const WeighStreams& op);
void run(const Queue& queue, const MergeStreams& op);
void run(const Queue& queue, const PoolRows& op);
void run(const Queue& queue, const StoreIndexKeys& op);
void run(const Queue& queue, const AddEngram& op);

}  // namespace tandem::ops::deepseek::gpu
