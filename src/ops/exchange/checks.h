// The sizes and alignments of the exchange operations that every back end supports. Each check refuses others.
#pragma once

#include "ops/exchange/operations.h"

namespace tandem::ops {

void check(const Dispatch& op);
void check(const FetchExperts& op);
void check(const PrefetchExpert& op);
void check(const CopyRows& op);

}  // namespace tandem::ops
