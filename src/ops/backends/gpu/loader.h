// Brings weights to the device: several threads each read a piece into pinned memory, send it, and have it repacked.
#pragma once

#include "ops/backend.h"
#include "ops/backends/gpu/queue.h"

namespace tandem::ops::gpu {

// `staging` is loader_staging_bytes of the device's memory.
void load_weights(const Gpu& device, std::span<const WeightLoad> weights, std::byte* staging, const Progress& progress);

}  // namespace tandem::ops::gpu
