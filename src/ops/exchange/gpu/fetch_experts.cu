// FetchExperts of ops/exchange/operations.h. The copy engine cannot follow routes inside a graph, so a kernel reads the
// host's memory itself, with enough loads under way to fill the link. repack.cu then arranges what came.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"
#include "ops/exchange/gpu/family.h"

namespace tandem::ops::gpu {
namespace {

constexpr int fetch_threads = 256, fetch_blocks = 8, loads_at_once = 4;

struct Fetch {
    struct Part {
        const std::byte* const* sources;  // as the host has them
        ptrdiff_t to_device;              // turns such an address into this device's
        std::byte *to, *ready;
        size_t bytes;
        const std::byte* const* held;
        const std::byte** places;
        int count;
    };

    Part parts[3];
    const int32_t* experts;
};

// One read for the block, since reads of one address cross the link one after another.
TANDEM_DEVICE const std::byte* source_of(const Fetch::Part& part, int expert) {
    __shared__ uint32_t halves[2];
    if (threadIdx.x < 2)
        halves[threadIdx.x] = load_flag(reinterpret_cast<const uint32_t*>(part.sources + expert) + threadIdx.x);
    __syncthreads();
    return reinterpret_cast<const std::byte*>(uint64_t(halves[1]) << 32 | halves[0]) + part.to_device;
}

TANDEM_DEVICE void write_places(const Fetch::Part& part, const int32_t* experts, int slots) {
    for (int expert = int(threadIdx.x); expert < part.count; expert += fetch_threads)
        part.places[expert] = part.held[expert];
    __syncthreads();
    if (const int slot = int(threadIdx.x); slot < slots && experts[slot] != no_expert)
        part.places[experts[slot]] = part.ready + slot * part.bytes;
}

// Blocks are (piece, part, slot).
__global__ void __launch_bounds__(fetch_threads) fetch_experts(const __grid_constant__ Fetch p) {
    begin_kernel();
    const Fetch::Part& part = p.parts[blockIdx.y];
    if (blockIdx.x == 0 && blockIdx.z == 0) write_places(part, p.experts, int(gridDim.z));
    const int expert = p.experts[blockIdx.z];
    if (expert == no_expert) return;
    const auto* from = reinterpret_cast<const uint4*>(source_of(part, expert));
    auto* to = reinterpret_cast<uint4*>(part.to + blockIdx.z * part.bytes);
    const auto vectors = int(part.bytes / sizeof(uint4));
    const auto inside = [&](int index) { return index >= 0 && index < vectors; };
    // A mapped matrix may begin anywhere in a line, and the link is fastest with whole ones.
    const int before = int(reinterpret_cast<uintptr_t>(from) % cache_line / sizeof(uint4));
    constexpr int block_vectors = loads_at_once * fetch_threads;
    for (int first = int(blockIdx.x * block_vectors + threadIdx.x) - before; first < vectors;
         first += int(gridDim.x) * block_vectors) {
        uint4 loaded[loads_at_once];
#pragma unroll
        for (int i = 0; i < loads_at_once; ++i)
            if (const int index = first + i * fetch_threads; inside(index)) loaded[i] = load_afresh(from + index);
#pragma unroll
        for (int i = 0; i < loads_at_once; ++i)
            if (const int index = first + i * fetch_threads; inside(index)) to[index] = loaded[i];
    }
}

}  // namespace

void run(const Queue& queue, const FetchExperts& op) {
    Fetch fetch{{}, op.experts};
    for (size_t i = 0; i < std::size(op.parts); ++i) {
        const auto& [source, raw, ready, held, places] = op.parts[i];
        fetch.parts[i] = {queue.device.reach(source.places),
                          queue.device.reach(source.data) - source.data,
                          is_tiled(source.type, Use::Experts) ? raw : ready,
                          ready,
                          source.file_bytes(),
                          held,
                          places,
                          source.count};
    }
    queue.stream.launch(fetch_experts, {{fetch_blocks, int(std::size(op.parts)), op.slots}, fetch_threads}, fetch);
    for (const FetchExperts::Part& part : op.parts) {
        if (!is_tiled(part.source.type, Use::Experts)) continue;
        const Matrix fetched{part.raw, part.source.type, part.source.inputs, part.source.outputs, op.slots};
        repack_present(queue.stream, fetched, op.experts, part.ready);
    }
}

}  // namespace tandem::ops::gpu
