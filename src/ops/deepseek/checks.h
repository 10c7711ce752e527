// The shapes and strides of DeepSeek's operations that every fast back end supports. Each check refuses others.
#pragma once

#include "ops/deepseek/v41_operations.h"

namespace tandem::ops::deepseek {

void check(const MixStreams& op);
void check(const StoreKeys& op);
void check(const SelectKeys& op);
void check(const Attend& op);
void check(const AppendKv& op);
void check(const SnapshotKv& op);
void check(const WeighStreams& op);
void check(const MergeStreams& op);
void check(const PoolRows& op);
void check(const StoreIndexKeys& op);
void check(const AddEngram& op);

}  // namespace tandem::ops::deepseek
