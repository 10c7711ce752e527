// AppendKv: one block copies one row's entry into one ring.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {

namespace {

constexpr int append_threads = 512;

__global__ void append_to_rings(const __grid_constant__ AppendKv op) {
    begin_kernel();
    const Row row = op.rows.at[blockIdx.x];
    const RingBuffer& ring = op.rings[blockIdx.y];
    if (ring.slots == 0 || !ring.keeps(row)) return;
    const auto* from = reinterpret_cast<const uint4*>(ring.fresh_entry(int(blockIdx.x)));
    auto* to = reinterpret_cast<uint4*>(ring.ring_entry(row, row.position));
    for (int i = int(threadIdx.x); i < ring.entry_bytes / 16; i += int(blockDim.x)) to[i] = from[i];
}

}  // namespace

void run(const Queue& queue, const AppendKv& op) {
    queue.stream.launch(append_to_rings, {{op.rows.count, int(std::size(op.rings))}, append_threads}, op);
}

}  // namespace tandem::ops::deepseek::gpu
