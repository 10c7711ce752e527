// Resets the counter of dependent_launch.h.
#include "ops/backends/gpu/kernel.cuh"

namespace tandem::ops::gpu {
namespace {

__global__ void set_to_zero(uint32_t* counter) {
    begin_kernel();
    *counter = 0;
}

}  // namespace

void clear_counter(const Stream& stream, uint32_t* counter) { stream.launch(set_to_zero, {{1}, 1}, counter); }

}  // namespace tandem::ops::gpu
