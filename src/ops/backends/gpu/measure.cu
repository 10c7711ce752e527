// Kernels that measure the device.
#include "ops/backends/gpu/kernel.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int read_threads = 256;
constexpr int loads_in_flight = 8;

__global__ void stamp(uint64_t* nanoseconds) {
    begin_kernel();
    *nanoseconds = clock_nanoseconds();
}

__global__ void read_all(uint4* memory) {
    begin_kernel();
    uint4* first = memory + size_t(blockIdx.x) * read_threads * loads_in_flight + threadIdx.x;
    uint32_t mixed = 0;
#pragma unroll
    for (int i = 0; i < loads_in_flight; ++i) {
        const uint4 v = load_weights(first + i * read_threads);
        mixed ^= v.x ^ v.y ^ v.z ^ v.w;
    }
    if (mixed == 0x9e3779b9U) first->x = 0;  // almost never, but the loads cannot be dropped
}

}  // namespace

void stamp_time(const Stream& stream, uint64_t* nanoseconds) { stream.launch(stamp, {{1}, 1}, nanoseconds); }

void read_through(const Queue& queue, std::byte* memory, size_t bytes) {
    const int blocks = int(bytes / (sizeof(uint4) * read_threads * loads_in_flight));
    queue.stream.launch(read_all, {{blocks}, read_threads}, reinterpret_cast<uint4*>(memory));
}

const void* any_kernel() { return reinterpret_cast<const void*>(stamp); }

}  // namespace tandem::ops::gpu
