// FetchExperts and PrefetchExpert of ops/exchange/operations.h. The copy engine cannot follow routes inside a graph, so
// a kernel reads the host's memory itself, with enough loads under way to fill the link. repack.cu then arranges what
// came. A prefetch is forked from the step's stream, and the next fetch joins it.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"
#include "ops/exchange/gpu/family.h"

namespace tandem::ops::gpu {
namespace {

constexpr int fetch_threads = 256, fetch_blocks = 8, loads_at_once = 4;
// The step's own reads of host memory queue behind a prefetch's loads, so it keeps fewer under way.
constexpr int prefetch_blocks = 4;

// One part of every expert, in pinned host memory.
struct Sources {
    const std::byte* const* places;  // as the host has them
    ptrdiff_t to_device;             // turns such an address into this device's
    size_t bytes;

    // One read for the block, since reads of one address cross the link one after another.
    TANDEM_DEVICE const std::byte* of(int expert) const {
        __shared__ uint32_t halves[2];
        if (threadIdx.x < 2)
            halves[threadIdx.x] = load_flag(reinterpret_cast<const uint32_t*>(places + expert) + threadIdx.x);
        __syncthreads();
        return reinterpret_cast<const std::byte*>(uint64_t(halves[1]) << 32 | halves[0]) + to_device;
    }
};

Sources sources_of(const Gpu& device, const Matrix& source) {
    return {device.reach(source.places), device.reach(source.data) - source.data, source.file_bytes()};
}

// The blocks along x share the copy.
TANDEM_DEVICE void copy_matrix(const std::byte* source, std::byte* target, size_t bytes) {
    const auto* from = reinterpret_cast<const uint4*>(source);
    auto* to = reinterpret_cast<uint4*>(target);
    const auto vectors = int(bytes / sizeof(uint4));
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

struct Fetch {
    struct Part {
        Sources sources;
        std::byte *raw, *to, *ready;  // `to` is `raw` for a type that is repacked, and else `ready`
        const std::byte* const* held;
        const std::byte** places;
        int count;
    };

    Part parts[3];
    const int32_t *experts, *prefetched;
};

TANDEM_DEVICE void write_places(const Fetch::Part& part, const int32_t* experts, int slots) {
    for (int expert = int(threadIdx.x); expert < part.count; expert += fetch_threads)
        part.places[expert] = part.held[expert];
    __syncthreads();
    if (const int slot = int(threadIdx.x); slot < slots && experts[slot] != no_expert)
        part.places[experts[slot]] = part.ready + slot * part.sources.bytes;
}

// Blocks are (piece, part, slot).
__global__ void __launch_bounds__(fetch_threads) fetch_experts(const __grid_constant__ Fetch p) {
    begin_kernel();
    const Fetch::Part& part = p.parts[blockIdx.y];
    if (blockIdx.x == 0 && blockIdx.z == 0) write_places(part, p.experts, int(gridDim.z));
    const int expert = p.experts[blockIdx.z];
    if (expert == no_expert) return;
    const bool has_come = blockIdx.z == 0 && expert == expert_or_none(p.prefetched);
    const std::byte* from = has_come ? part.raw : part.sources.of(expert);
    std::byte* to = part.to + blockIdx.z * part.sources.bytes;
    if (from != to) copy_matrix(from, to, part.sources.bytes);
}

// A thread takes one candidate.
__global__ void __launch_bounds__(max_dispatched_routes) choose_prefetch(const __grid_constant__ PrefetchExpert op) {
    __shared__ int best;
    begin_kernel();
    const int place = int(threadIdx.x), candidates = op.rows * op.used;
    if (place == 0) best = candidates;
    __syncthreads();
    const int32_t expert = place < candidates ? op.candidate(place) : no_expert;
    if (expert != no_expert && op.held[expert] == nullptr) atomicMin(&best, place);
    __syncthreads();
    if (place == 0) *op.expert = best < candidates ? op.candidate(best) : no_expert;
}

struct Prefetch {
    struct Part {
        Sources sources;
        std::byte* raw;
    };

    Part parts[3];
    const int32_t* expert;
};

// Blocks are (piece, part). It does not release the next kernel, whose blocks would hold processors for the whole copy.
__global__ void __launch_bounds__(fetch_threads) prefetch_expert(const __grid_constant__ Prefetch p) {
    wait_for_inputs();
    const Prefetch::Part& part = p.parts[blockIdx.y];
    if (const int expert = *p.expert; expert != no_expert)
        copy_matrix(part.sources.of(expert), part.raw, part.sources.bytes);
}

}  // namespace

void run(const Queue& queue, const FetchExperts& op) {
    Fetch fetch{{}, op.experts, op.prefetched};
    for (size_t i = 0; i < std::size(op.parts); ++i) {
        const auto& [source, raw, ready, held, places] = op.parts[i];
        std::byte* to = is_tiled(source.type, Use::Experts) ? raw : ready;
        fetch.parts[i] = {sources_of(queue.device, source), raw, to, ready, held, places, source.count};
    }
    queue.stream.join();
    queue.stream.launch(fetch_experts, {{fetch_blocks, int(std::size(op.parts)), op.slots}, fetch_threads}, fetch);
    for (const FetchExperts::Part& part : op.parts) {
        if (!is_tiled(part.source.type, Use::Experts)) continue;
        const Matrix fetched{part.raw, part.source.type, part.source.inputs, part.source.outputs, op.slots};
        repack_present(queue.stream, fetched, op.experts, part.ready);
    }
}

void run(const Queue& queue, const PrefetchExpert& op) {
    Prefetch prefetch{{}, op.expert};
    for (size_t i = 0; i < std::size(op.parts); ++i)
        prefetch.parts[i] = {sources_of(queue.device, op.parts[i].source), op.parts[i].raw};
    queue.stream.launch(choose_prefetch, {{1}, round_up(op.rows * op.used, warp_size)}, op);
    queue.stream.fork(prefetch_expert, {{prefetch_blocks, int(std::size(op.parts))}, fetch_threads}, prefetch);
}

}  // namespace tandem::ops::gpu
