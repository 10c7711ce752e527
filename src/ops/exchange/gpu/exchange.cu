// The operations of ops/exchange/operations.h. Host memory is read afresh each time, and fenced before a flag is
// raised.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/exchange/gpu/family.h"

namespace tandem::ops::gpu {
namespace {

constexpr int exchange_threads = 512;

TANDEM_DEVICE void raise_flag(uint32_t* flag) { store_flag(flag, 1); }
TANDEM_DEVICE bool is_raised(const uint32_t* flag) { return load_flag(flag) != 0; }

TANDEM_DEVICE void copy_by_block(const std::byte* from, std::byte* to, size_t bytes) {
#pragma unroll 2
    for (size_t offset = threadIdx.x * sizeof(uint4); offset < bytes; offset += exchange_threads * sizeof(uint4))
        at<uint4>(to + offset) = load_afresh(reinterpret_cast<const uint4*>(from + offset));
}

// By one warp, whose lanes take two routes each. A mask has a bit for each route. Gives whether any is sent.
TANDEM_DEVICE bool divide_routes(const RouteDivision& division, DispatchMessage& message) {
    constexpr int rounds = max_dispatched_routes / warp_size;
    __shared__ int32_t lacking[max_dispatched_routes];
    const auto count_before = [](uint64_t mask, int route) { return int(__popcll(mask & ((1ULL << route) - 1))); };
    int32_t experts[rounds];
    int firsts[rounds];  // routes to the same lacking expert
    uint64_t held = 0, leading = 0;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
        const int route = round * warp_size + lane_index();
        const int32_t expert = experts[round] = route < division.routes ? division.chosen[route] : no_expert;
        const bool holds = expert != no_expert && division.places[expert] != nullptr;
        const bool lacks = expert != no_expert && !holds;
        lacking[route] = lacks ? expert : no_expert;
        sync_warp();
        for (firsts[round] = 0; lacks && lacking[firsts[round]] != expert;) ++firsts[round];
        held |= uint64_t(lanes_where(holds)) << (round * warp_size);
        leading |= uint64_t(lanes_where(lacks && firsts[round] == route)) << (round * warp_size);
    }
    const int fetches = division.fetched != nullptr ? division.fetch_quota.by_lacking[__popcll(leading)] : 0;
    if (division.fetched != nullptr && lane_index() >= fetches && lane_index() < max_fetched)
        division.fetched[lane_index()] = no_expert;
    bool sends = false;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
        const int route = round * warp_size + lane_index(), slot = count_before(leading, firsts[round]);
        if (route >= division.routes) continue;
        const bool keeps = (held >> route & 1) != 0 ? count_before(held, route) < division.quota : slot < fetches;
        if (keeps && (leading >> route & 1) != 0) division.fetched[slot] = experts[round];
        division.kept[route] = keeps ? experts[round] : no_expert;
        division.sent[route] = message.sent[route] = keeps ? no_expert : experts[round];
        message.chosen[route] = experts[round];
        sends = sends || !keeps;
    }
    return lanes_where(sends) != 0;
}

__global__ void __launch_bounds__(exchange_threads) dispatch_routes(const __grid_constant__ Dispatch op) {
    begin_kernel();
    __shared__ bool any_sent;
    if (warp_index() == 0) {
        const bool sends = divide_routes(op.division, *op.message);
        if (lane_index() == 0) any_sent = sends;
    }
    __syncthreads();
    if (any_sent) {
        for (const Dispatch::Payload& payload : op.payloads) copy_by_block(payload.from, payload.to, payload.bytes);
    } else if (threadIdx.x == 0) {
        raise_flag(&op.message->answered);
    }
    __syncthreads();
    if (threadIdx.x > 0) return;
    __threadfence_system();
    raise_flag(&op.message->posted);
}

// It does not release the next kernel, which would hold processors that a second owner on this GPU may need.
__global__ void await_flag(const Await op) {
    wait_for_inputs();
    const uint64_t begin = clock_nanoseconds();
    // Each look crosses the link, so `broken` gets few of them.
    for (int look = 1; !is_raised(op.flag); ++look) {
        pause_briefly();
        if (look % 64 != 0) continue;
        if (clock_nanoseconds() - begin > op.patience) raise_flag(op.broken);
        if (is_raised(op.broken)) break;
    }
    op.clock[0] = begin;
    op.clock[1] = clock_nanoseconds();
}

__global__ void raise_after(const Raise op) {
    begin_kernel();
    *op.clock = clock_nanoseconds();
    __threadfence_system();
    raise_flag(op.flag);
}

__global__ void __launch_bounds__(exchange_threads) copy_marked_rows(const CopyRows op) {
    begin_kernel();
    if (op.experts != nullptr && op.experts[blockIdx.x] == no_expert) return;
    copy_by_block(op.from + blockIdx.x * op.row_bytes, op.to + blockIdx.x * op.row_bytes, op.row_bytes);
}

}  // namespace

void run(const Queue& queue, const Dispatch& op) {
    Dispatch reached = op;
    reached.message = queue.device.reach(op.message);
    for (Dispatch::Payload& payload : reached.payloads) payload.to = queue.device.reach(payload.to);
    queue.stream.launch(dispatch_routes, {{1}, exchange_threads}, reached);
}

void run(const Queue& queue, const Await& op) {
    const Gpu& device = queue.device;
    queue.stream.launch(await_flag, {{1}, 1},
                        Await{device.reach(op.flag), device.reach(op.broken), op.patience, device.reach(op.clock)});
}

void run(const Queue& queue, const Raise& op) {
    queue.stream.launch(raise_after, {{1}, 1}, Raise{queue.device.reach(op.flag), queue.device.reach(op.clock)});
}

void run(const Queue& queue, const CopyRows& op) {
    const Gpu& device = queue.device;
    queue.stream.launch(
        copy_marked_rows, {{op.rows}, exchange_threads},
        CopyRows{op.rows, op.row_bytes, device.reach(op.from), device.reach(op.to), device.reach(op.experts)});
}

}  // namespace tandem::ops::gpu
