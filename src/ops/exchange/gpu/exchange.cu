// The operations of ops/exchange/operations.h. Host memory is read afresh each time, and fenced before a flag is
// raised.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/checks.h"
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

// A bit for each route.
struct RouteSet {
    uint32_t words[max_dispatched_routes / warp_size];

    // Every thread calls this for its own route, and the block synchronises before it counts.
    TANDEM_DEVICE void set(bool member) {
        const uint32_t word = lanes_where(member);
        if (lane_index() == 0) words[warp_index()] = word;
    }
    TANDEM_DEVICE int count_before(int route) const {
        int count =
            route % warp_size > 0 ? int(__popc(words[route / warp_size] << (warp_size - route % warp_size))) : 0;
        for (int word = 0; word < route / warp_size; ++word) count += int(__popc(words[word]));
        return count;
    }
};

// A thread takes one route. The first route to an expert that main lacks leads the others to it. Gives whether any
// route is sent.
TANDEM_DEVICE bool divide_routes(const RouteDivision& division, DispatchMessage& message) {
    static_assert(max_dispatched_routes == exchange_threads);
    __shared__ int leader_of[max_experts];
    __shared__ RouteSet held, leading;
    __shared__ bool any_sent, any_prefetched;
    const int route = int(threadIdx.x);
    const int32_t expert = route < division.routes ? division.chosen[route] : no_expert;
    const bool holds = expert != no_expert && division.places[expert] != nullptr;
    const int32_t prefetched = expert_or_none(division.prefetched);
    const bool is_prefetched = expert != no_expert && expert == prefetched;
    const bool lacks = expert != no_expert && !holds && !is_prefetched && division.is_of(division.fetches_from, expert);
    for (int each = route; each < max_experts; each += exchange_threads) leader_of[each] = max_dispatched_routes;
    if (route == 0) {
        any_sent = any_prefetched = false;
        message.prefetched = prefetched;
    }
    held.set(holds);
    __syncthreads();
    if (lacks) atomicMin(&leader_of[expert], route);
    if (is_prefetched) any_prefetched = true;
    __syncthreads();
    const bool leads = lacks && leader_of[expert] == route;
    leading.set(leads);
    __syncthreads();

    const bool may_fetch = division.fetched != nullptr;
    const auto first_slot = int(any_prefetched);
    const int fetches =
        may_fetch ? first_slot + division.fetch_quota.by_lacking[leading.count_before(division.routes)] : 0;
    if (any_prefetched && route == 0) division.fetched[0] = prefetched;
    if (may_fetch && route >= fetches && route < max_fetched) division.fetched[route] = no_expert;
    if (route < division.routes) {
        const int slot = lacks ? first_slot + leading.count_before(leader_of[expert]) : max_fetched;
        const bool keeps = holds ? held.count_before(route) < division.quota : is_prefetched || slot < fetches;
        if (keeps && leads) division.fetched[slot] = expert;
        division.kept[route] = keeps ? expert : no_expert;
        const bool sends = !keeps && expert != no_expert && division.is_of(division.owner, expert);
        division.sent[route] = message.sent[route] = sends ? expert : no_expert;
        message.chosen[route] = expert;
        if (sends) any_sent = true;
    }
    __syncthreads();
    return any_sent;
}

__global__ void __launch_bounds__(exchange_threads) dispatch_routes(const __grid_constant__ Dispatch op) {
    begin_kernel();
    const bool any_sent = divide_routes(op.division, *op.message);
    if (op.predicted != nullptr && int(threadIdx.x) < op.division.routes)
        op.message->predicted[threadIdx.x] = op.predicted[threadIdx.x];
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
