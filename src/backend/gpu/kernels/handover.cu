// The operations of backend/handover.h. Host memory is read afresh each time, and fenced before a flag is raised.
#include "backend/gpu/kernels/warp.cuh"

namespace tandem::backend::gpu {
namespace {

constexpr int handover_threads = 512;

TANDEM_DEVICE void raise_flag(uint32_t* flag) { store_flag(flag, 1); }
TANDEM_DEVICE bool is_raised(const uint32_t* flag) { return load_flag(flag) != 0; }

TANDEM_DEVICE void copy_by_block(const std::byte* from, std::byte* to, size_t bytes) {
#pragma unroll 2
    for (size_t offset = threadIdx.x * sizeof(uint4); offset < bytes; offset += handover_threads * sizeof(uint4))
        at<uint4>(to + offset) = load_afresh(reinterpret_cast<const uint4*>(from + offset));
}

__global__ void __launch_bounds__(handover_threads) fork_routes(const __grid_constant__ Fork op) {
    begin_kernel();
    const RouteDivision& division = op.division;
    __shared__ bool any_sent;
    if (warp_index() == 0) {
        bool sends = false;
        for (int first = 0, held_so_far = 0; first < division.routes; first += warp_size) {
            const int route = first + lane_index();
            const int32_t expert = route < division.routes ? division.chosen[route] : no_expert;
            const bool held = expert != no_expert && division.places[expert] != nullptr;
            const uint32_t all_held = lanes_where(held);
            const bool keeps = held && held_so_far + __popc(all_held & ((1U << lane_index()) - 1)) < division.quota;
            held_so_far += __popc(all_held);
            if (route >= division.routes) continue;
            division.kept[route] = keeps ? expert : no_expert;
            division.sent[route] = op.slip->sent[route] = keeps ? no_expert : expert;
            op.slip->chosen[route] = expert;
            sends = sends || !keeps;
        }
        const uint32_t senders = lanes_where(sends);
        if (lane_index() == 0) any_sent = senders != 0;
    }
    __syncthreads();
    if (any_sent) {
        for (const Fork::Parcel& parcel : op.parcels) copy_by_block(parcel.from, parcel.to, parcel.bytes);
    } else if (threadIdx.x == 0) {
        raise_flag(&op.slip->answered);
    }
    __syncthreads();
    if (threadIdx.x > 0) return;
    __threadfence_system();
    raise_flag(&op.slip->posted);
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

__global__ void __launch_bounds__(handover_threads) copy_marked_rows(const CopyRows op) {
    begin_kernel();
    if (op.experts != nullptr && op.experts[blockIdx.x] == no_expert) return;
    copy_by_block(op.from + blockIdx.x * op.row_bytes, op.to + blockIdx.x * op.row_bytes, op.row_bytes);
}

}  // namespace

void run(const Queue& queue, const Fork& op) {
    Fork reached = op;
    reached.slip = queue.device.reach(op.slip);
    for (Fork::Parcel& parcel : reached.parcels) parcel.to = queue.device.reach(parcel.to);
    queue.stream.launch(fork_routes, {{1}, handover_threads}, reached);
}

void run(const Queue& queue, const Await& op) {
    const Device& device = queue.device;
    queue.stream.launch(await_flag, {{1}, 1},
                        Await{device.reach(op.flag), device.reach(op.broken), op.patience, device.reach(op.clock)});
}

void run(const Queue& queue, const Raise& op) {
    queue.stream.launch(raise_after, {{1}, 1}, Raise{queue.device.reach(op.flag), queue.device.reach(op.clock)});
}

void run(const Queue& queue, const CopyRows& op) {
    const Device& device = queue.device;
    queue.stream.launch(
        copy_marked_rows, {{op.rows}, handover_threads},
        CopyRows{op.rows, op.row_bytes, device.reach(op.from), device.reach(op.to), device.reach(op.experts)});
}

}  // namespace tandem::backend::gpu
