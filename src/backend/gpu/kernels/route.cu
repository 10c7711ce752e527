// Chooses each row's experts and their weights. See Route. The chosen affinities are added in route order.
#include "backend/checks.h"
#include "backend/gpu/kernels/warp.cuh"

namespace tandem::backend::gpu {
namespace {

constexpr int route_threads = 256;

__global__ void __launch_bounds__(route_threads) route_rows(const Route op) {
    __shared__ float affinities[max_experts];
    __shared__ Ranked ranks[max_experts];
    begin_kernel();
    const int row = int(blockIdx.x), lane = lane_index();
    for (int expert = int(threadIdx.x); expert < op.experts; expert += route_threads) {
        const float bias = op.bias != nullptr ? op.bias[expert] : 0;
        affinities[expert] = route_affinity(op.logits.data[size_t(row) * op.logits.stride + expert]);
        ranks[expert] = ranked(affinities[expert] + bias, expert);
    }
    __syncthreads();
    if (warp_index() > 0) return;

    // Lane i ends with route i.
    int chosen = 0;
    if (op.table != nullptr) {
        if (lane < op.used) chosen = op.table[size_t(op.rows.at[row].token) * op.used + lane];
    } else {
        Ranked taken = ~Ranked{0};
        for (int route = 0; route < op.used; ++route) {
            Ranked best = 0;
#pragma unroll 8
            for (int expert = lane; expert < op.experts; expert += warp_size)
                if (ranks[expert] < taken) best = max(best, ranks[expert]);
            taken = max_of_lanes(best);
            if (lane == route) chosen = index_of(taken);
        }
    }
    const float affinity = affinities[chosen];
    float sum = 0;
    for (int route = 0; route < op.used; ++route) sum += from_lane(affinity, route);
    if (lane >= op.used) return;
    op.chosen[row * op.used + lane] = chosen;
    op.weights[row * op.used + lane] = op.scale * affinity / (op.normalise ? fmaxf(sum, 0x1p-14F) : 1.0F);
}

}  // namespace

void run(const Queue& queue, const Route& op) { queue.stream.launch(route_rows, {{op.rows.count}, route_threads}, op); }

}  // namespace tandem::backend::gpu
