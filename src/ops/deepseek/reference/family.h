// The definitions of DeepSeek's operations.
#pragma once

#include "ops/backends/reference/reference.h"
#include "ops/core/reference/vectors.h"
#include "ops/deepseek/operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::deepseek::reference {

using namespace ops::reference;
using ops::reference::sigmoid;  // not that of numerics.h

void add_kernels(KernelTable& table, const Options& options);

// streams.cpp
void mix_streams(const MixStreams& op);

// attention.cpp
void store_keys(const StoreKeys& op, const Options& options);
void select_keys(const SelectKeys& op, const Options& options);
void attend(const Attend& op);

}  // namespace tandem::ops::deepseek::reference
