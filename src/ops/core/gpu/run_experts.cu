// The routed experts: routes are grouped by expert, so that each expert is read once for a batch of its rows, and then
// go through gate and up, SwiGLU and down. A route's place in its batch does not affect its result.
#include "ops/core/checks.h"
#include "ops/core/gpu/products.cuh"

namespace tandem::ops::gpu {
namespace {

struct Sort {
    const int32_t* chosen;
    int route_count, batch_size, batch_count;
    int32_t* routes;
    Batch* batches;
};

TANDEM_DEVICE int sum_of_earlier_threads(int value, int* of_warp) {
    const int in_warp = sum_of_earlier_lanes(value);
    if (lane_index() == warp_size - 1) of_warp[warp_index()] = in_warp + value;
    __syncthreads();
    return in_warp + sum_of_lanes(lane_index() < warp_index() ? of_warp[lane_index()] : 0);
}

// Calls visit(route, expert) for this thread's routes. The one block would otherwise wait for each load in turn.
template <class Visit>
TANDEM_DEVICE void for_each_own_route(const Sort& p, Visit visit) {
    constexpr int in_flight = 8;
    const int threads = int(blockDim.x);
    for (int first = int(threadIdx.x); first < p.route_count; first += in_flight * threads) {
        int experts[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; ++i)
            experts[i] = first + i * threads < p.route_count ? p.chosen[first + i * threads] : no_expert;
#pragma unroll
        for (int i = 0; i < in_flight; ++i)
            if (experts[i] != no_expert) visit(first + i * threads, experts[i]);
    }
}

// A counting sort by one block, which has a thread for each expert.
__global__ void __launch_bounds__(max_experts) sort_routes(const Sort p) {
    __shared__ int counts[max_experts], routes_of_warp[warp_size], batches_of_warp[warp_size];
    const int expert = int(threadIdx.x), threads = int(blockDim.x);
    counts[expert] = 0;
    __syncthreads();
    begin_kernel();
    for (int i = expert; i < p.batch_count; i += threads) p.batches[i] = {};
    for_each_own_route(p, [&](int /*route*/, int chosen) { atomicAdd(&counts[chosen], 1); });
    __syncthreads();

    const int count = counts[expert], batches = divide_up(count, p.batch_size);
    const int begin = sum_of_earlier_threads(count, routes_of_warp);
    const int first_batch = sum_of_earlier_threads(batches, batches_of_warp);
    for (int i = 0; i < batches; ++i)
        p.batches[first_batch + i] = {expert, begin + i * p.batch_size, min(p.batch_size, count - i * p.batch_size)};
    counts[expert] = begin;
    __syncthreads();
    for_each_own_route(p, [&](int route, int chosen) { p.routes[atomicAdd(&counts[chosen], 1)] = route; });
}

}  // namespace

void run(const Queue& queue, const RunExperts& op) {
    const int route_count = op.rows * op.used, experts = op.gate.count;
    Arena arena(queue.scratch);
    const ExpertBuffers buffers(arena, route_count, experts, op.down.inputs, form_for(op.down.type, Use::Experts));
    queue.check_fits("run_experts", arena);

    const bool tiled = is_tiled(op.gate.type, Use::Experts) && is_tiled(op.up.type, Use::Experts) &&
                       is_tiled(op.down.type, Use::Experts);
    // The GEMM pays once an expert has a few rows on average.
    ProductUse use{
        Use::Experts, std::nullopt, {nullptr, nullptr, op.chosen, route_count, op.used, queue.pdl.after(op.after)}};
    if (tiled && op.rows > gemv_batch && route_count > queue.tiles.gemv_routes * experts) {
        const bool light =
            has_gemm_by_expert(op.gate.type) && has_gemm_by_expert(op.up.type) && has_gemm_by_expert(op.down.type);
        use.gemm = light ? GemmShape::ByExpert : GemmShape::Wide;
    }
    if (!tiled || use.gemm || route_count > most_unsorted_routes) {
        const int batch_size = use.gemm ? gemm_block(*use.gemm, true).rows : gemv_batch;
        use.list = {buffers.batches, buffers.routes, nullptr, most_batches(route_count, experts, batch_size), op.used};
        queue.stream.launch(
            sort_routes, {{1}, use.gemm ? max_experts : round_up(experts, warp_size)},
            Sort{op.chosen, route_count, batch_size, use.list.batch_count, buffers.routes, buffers.batches});
    }

    const Product first[] = {{op.gate, buffers.gate}, {op.up, buffers.up}};
    use.ready = use.list.ready;
    launch_products(queue, first, op.input, op.rows, use);
    run(queue, Activate{route_count, buffers.gate, buffers.up, op.clamp, buffers.hidden});
    const Product second[] = {{op.down, {op.out, op.down.outputs}}};
    use.list.routes_per_input = 1;
    use.ready = queue.pdl.after({});
    // The activation leaves almost all of the device idle.
    if (op.beside != nullptr) run(queue, *op.beside);
    launch_products(queue, second, buffers.hidden, route_count, use);
}

}  // namespace tandem::ops::gpu
