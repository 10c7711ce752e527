// The copy of a step's entries into their rings, for back ends whose memory is the host's.
#pragma once

#include "ops/operations.h"

namespace tandem::ops {

void append_kv_on_host(const AppendKv& op);

}  // namespace tandem::ops
