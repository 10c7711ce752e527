// Reduces rows of logits to what their log-probabilities need. See Score. It has no float sums.
//
// A block takes one row. Each pass over the row finds the best logit below the one before, and a last pass adds the
// masses. The row stays in the L2 cache, whose rate limits the kernel.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {
namespace {

constexpr int score_threads = 1024;

__global__ void __launch_bounds__(score_threads) score_rows(const Score op) {
    begin_kernel();
    const float* logits = op.logits.row(int(blockIdx.x));
    RowScores& out = op.out[blockIdx.x];
    float largest = 0;
    Ranked previous = ~Ranked{0};
    for (int place = 0; place < op.best; ++place) {
        Ranked best = 0;
#pragma unroll 8
        for (int token = int(threadIdx.x); token < op.vocabulary; token += score_threads)
            if (const Ranked rank = ranked(finite_logit(logits[token]), token); rank < previous) best = max(best, rank);
        previous = max_of_block(best);
        const float logit = finite_logit(logits[index_of(previous)]);
        if (place == 0) largest = logit;
        if (threadIdx.x > 0) continue;
        out.best_tokens[place] = index_of(previous);
        out.best_logits[place] = logit;
    }

    unsigned long long mass = 0;
#pragma unroll 4
    for (int token = int(threadIdx.x); token < op.vocabulary; token += score_threads)
        mass += RowScores::mass_of(finite_logit(logits[token]), largest);
    mass = sum_of_block(mass);
    if (threadIdx.x > 0) return;
    out.mass = mass;
    out.logit = finite_logit(logits[op.tokens[blockIdx.x]]);
}

}  // namespace

void run(const Queue& queue, const Score& op) { queue.stream.launch(score_rows, {{op.rows}, score_threads}, op); }

}  // namespace tandem::ops::gpu
