// What every kernel includes.
#pragma once

#include "device/gpu/warp.cuh"
#include "ops/backends/gpu/queue.h"
#include "ops/numerics.h"

namespace tandem::ops::gpu {

// A value and its index as one integer. The larger value ranks higher, and then the lower index.
using Ranked = unsigned long long;
TANDEM_DEVICE Ranked ranked(float value, int index) { return Ranked(ordered_key(value)) << 32 | ~uint32_t(index); }
TANDEM_DEVICE int index_of(Ranked rank) { return int(~uint32_t(rank)); }

}  // namespace tandem::ops::gpu
