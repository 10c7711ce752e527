// What every family's launchers get from the back end, and the back end's own kernels.
#pragma once

#include "device/gpu/runtime.h"
#include "ops/arena.h"
#include "ops/backends/gpu/dependent_launch.h"
#include "ops/tile_choices.h"

namespace tandem::ops::gpu {

// Operations that use the scratch run one after another, so each may use all of it.
struct Queue {
    const Gpu& device;
    const Stream& stream;
    DependentLaunch& pdl;
    std::byte* scratch;
    size_t scratch_bytes;
    const TileChoices& tiles;

    // Refuses an operation that took more from the scratch than the prepared limits allowed for.
    void check_fits(const char* operation, const Arena& taken) const;
};

void clear_counter(const Stream& stream, uint32_t* counter);
void stamp_time(const Stream& stream, uint64_t* nanoseconds);
// Reads every byte, for measuring how long that takes.
void read_through(const Queue& queue, std::byte* memory, size_t bytes);
const void* any_kernel();

}  // namespace tandem::ops::gpu
