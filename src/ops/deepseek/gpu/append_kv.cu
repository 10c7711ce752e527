// AppendKv and SnapshotKv: one block copies one entry of one ring.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {

namespace {

constexpr int append_threads = 512, snapshot_threads = 128;

TANDEM_DEVICE void copy_entry(const std::byte* from, std::byte* to, int bytes) {
    for (int i = int(threadIdx.x); i < bytes / 16; i += int(blockDim.x))
        reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
}

__global__ void append_to_rings(const __grid_constant__ AppendKv op) {
    begin_kernel();
    const Row row = op.rows.at[blockIdx.x];
    const RingBuffer& ring = op.rings[blockIdx.y];
    if (ring.slots == 0 || !ring.keeps(row)) return;
    copy_entry(ring.fresh_entry(int(blockIdx.x)), ring.ring_entry(row, row.position), ring.entry_bytes);
}

// Blocks are (age, ring, snapshot).
__global__ void copy_to_snapshots(const __grid_constant__ SnapshotKv op) {
    begin_kernel();
    const RingBuffer& ring = op.rings[blockIdx.y];
    const SnapshotKv::Copy copy = op.copy_of(int(blockIdx.z), ring, int(blockIdx.x));
    if (copy.from != nullptr) copy_entry(copy.from, copy.to, ring.entry_bytes);
}

}  // namespace

void run(const Queue& queue, const AppendKv& op) {
    queue.stream.launch(append_to_rings, {{op.rows.count, int(std::size(op.rings))}, append_threads}, op);
}

void run(const Queue& queue, const SnapshotKv& op) {
    int slots = 1;
    for (const RingBuffer& ring : op.rings) slots = std::max(slots, ring.slots);
    queue.stream.launch(copy_to_snapshots, {{slots, int(std::size(op.rings)), op.snapshots.count}, snapshot_threads},
                        op);
}

}  // namespace tandem::ops::deepseek::gpu
