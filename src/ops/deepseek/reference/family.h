// The definitions of DeepSeek's operations.
#pragma once

#include "ops/backends/reference/reference.h"
#include "ops/core/reference/vectors.h"
#include "ops/deepseek/v41_operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::deepseek::reference {

using namespace ops::reference;
using ops::reference::sigmoid;  // not that of numerics.h

void add_kernels(KernelTable& table, const Options& options);

// streams.cpp
void mix_streams(const MixStreams& op);
void weigh_streams(const WeighStreams& op);
void merge_streams(const MergeStreams& op);
void add_engram(const AddEngram& op);

// attention.cpp
void store_keys(const StoreKeys& op, const Options& options);
void select_keys(const SelectKeys& op, const Options& options);
void attend(const Attend& op, const Options& options);
void pool_rows(const PoolRows& op, const Options& options);
void store_index_keys(const StoreIndexKeys& op, const Options& options);

}  // namespace tandem::ops::deepseek::reference
