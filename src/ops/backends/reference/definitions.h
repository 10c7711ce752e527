// The operations of ops/operations.h, as the reference defines them.
#pragma once

#include "ops/backends/reference/reference.h"
#include "ops/operations.h"

namespace tandem::ops::reference {

// streams.cpp
void embed(const Embed& op);
void mix_streams(const MixStreams& op);

// products.cpp
void multiply(const Multiply& op);
void quantise(const Quantise& op);

// attention.cpp
void store_keys(const StoreKeys& op, const Options& options);
void select_keys(const SelectKeys& op, const Options& options);
void attend(const Attend& op);

// experts.cpp
void route(const Route& op);
void activate(const Activate& op);
void run_experts(const RunExperts& op);

}  // namespace tandem::ops::reference
