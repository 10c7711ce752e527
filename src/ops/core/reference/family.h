// The definitions of the core operations.
#pragma once

#include "ops/core/operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::reference {

void add_core_kernels(KernelTable& table);

// residual.cpp
void add_norm(const AddNorm& op);

// products.cpp
void multiply(const Multiply& op);
void quantise(const Quantise& op);

// experts.cpp
void route(const Route& op);
void activate(const Activate& op);
void run_experts(const RunExperts& op);

}  // namespace tandem::ops::reference
