// Chooses each row's experts and their weights. See Route. The chosen affinities are added in route order. With
// softmax scoring an affinity is exponential(logit - the best logit).
//
// A thread for each expert counts those that beat it: in its warp, and then among the best of all warps.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/checks.h"

namespace tandem::ops::gpu {
namespace {

TANDEM_DEVICE int count_above(Ranked own, const Ranked* others, int count) {
    int above = 0;
#pragma unroll 16
    for (int i = 0; i < count; ++i) above += others[i] > own;
    return above;
}

// Leaves the `used` best experts in `best`, in order. Threads beyond the last expert rank below all.
TANDEM_DEVICE void list_best_experts(Ranked own, int used, int* best) {
    __shared__ Ranked ranks[max_experts], finalists[max_experts / warp_size * max_experts_used];
    ranks[threadIdx.x] = own;
    sync_warp();
    const int in_warp = count_above(own, ranks + warp_index() * warp_size, warp_size);
    if (in_warp < used) finalists[warp_index() * used + in_warp] = own;
    __syncthreads();
    if (int(threadIdx.x) >= warp_count() * used) return;
    const Ranked finalist = finalists[threadIdx.x];
    if (const int place = count_above(finalist, finalists, warp_count() * used); place < used)
        best[place] = index_of(finalist);
}

__global__ void __launch_bounds__(max_experts) route_rows(const Announcing<Route> p) {
    __shared__ float scores[max_experts];
    __shared__ int best[max_experts_used];
    const Route& op = p.op;
    const int row = int(blockIdx.x), expert = int(threadIdx.x), lane = lane_index();
    const bool exists = expert < op.experts, by_softmax = op.scoring == Scoring::Softmax;
    release_next_kernel();
    const float bias = exists && op.bias != nullptr ? op.bias[expert] : 0;
    const bool pads = op.pads(row);
    wait_for_inputs();
    const float logit = exists ? op.logits.data[size_t(row) * op.logits.stride + expert] : 0;
    const float own = by_softmax ? logit : route_affinity(logit);
    scores[expert] = own;
    if (op.table == nullptr)
        list_best_experts(exists ? ranked(own + bias, expert) : Ranked(max_experts - expert), op.used, best);
    else if (expert < op.used)
        best[expert] = op.table[size_t(op.rows.at[row].token) * op.used + expert];
    __syncthreads();

    if (warp_index() == 0) {
        const int chosen = best[min(lane, op.used - 1)];
        const float affinity = by_softmax ? exponential(scores[chosen] - scores[best[0]]) : scores[chosen];
        float sum = 0;
        for (int route = 0; route < op.used; ++route) sum += from_lane(affinity, route);
        if (lane < op.used) {
            op.chosen[row * op.used + lane] = pads ? no_expert : chosen;
            const float divisor = by_softmax || op.normalise ? fmaxf(sum, op.least_total) : 1.0F;
            op.weights[row * op.used + lane] = op.scale * affinity / divisor;
        }
    }
    announce(p.done);
}

}  // namespace

void run(const Queue& queue, const Route& op) {
    launch_announcing(queue, route_rows, {{op.rows.count}, round_up(op.experts, warp_size)}, op);
}

}  // namespace tandem::ops::gpu
