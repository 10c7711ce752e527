// Chooses one row's experts and weighs them. The chosen affinities or exponentials are added in route order.
#include "ops/core/checks.h"
#include "ops/core/cpu/kernels/entries.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

// Ranks are integers, so that even a row of NaNs yields distinct experts that exist.
void choose_best(const Route& op, const float* scores, int32_t* chosen) {
    constexpr int64_t taken = -1;
    const int experts = op.experts;
    int64_t ranks[max_experts];
    for (int expert = 0; expert < experts; ++expert) {
        const float score = scores[expert] + (op.bias != nullptr ? op.bias[expert] : 0.0F);
        ranks[expert] = int64_t(ordered_key(score)) * max_experts + (max_experts - 1 - expert);
    }
    for (int route = 0; route < op.used; ++route) {
        int64_t best = taken;
        for (int expert = 0; expert < experts; ++expert) best = larger(best, ranks[expert]);
        chosen[route] = int32_t(max_experts - 1 - best % max_experts);
        ranks[chosen[route]] = taken;
    }
}

void route_by_softmax(const Route& op, const float* logits, int32_t* chosen, float* weights) {
    choose_best(op, logits, chosen);
    float total = 0;
    for (int i = 0; i < op.used; ++i) {
        weights[i] = exponential(logits[chosen[i]] - logits[chosen[0]]);
        total += weights[i];
    }
    for (int i = 0; i < op.used; ++i) weights[i] = op.scale * weights[i] / total;
}

}  // namespace

void route(const Route& op, int row) {
    const float* logits = op.logits.data + size_t(row) * op.logits.stride;
    int32_t* chosen = op.chosen + size_t(row) * op.used;
    float* weights = op.weights + size_t(row) * op.used;
    if (op.scoring == Scoring::Softmax) return route_by_softmax(op, logits, chosen, weights);

    float affinities[max_experts];
    for (int expert = 0; expert < op.experts; ++expert) affinities[expert] = route_affinity(logits[expert]);

    if (op.table != nullptr) {
        memcpy(chosen, op.table + size_t(op.rows.at[row].token) * op.used, op.used * sizeof(int32_t));
    } else {
        choose_best(op, affinities, chosen);
    }

    float total = 0;
    for (int i = 0; i < op.used; ++i) total += affinities[chosen[i]];
    const float divisor = op.normalise ? larger(total, op.least_total) : 1.0F;
    for (int i = 0; i < op.used; ++i) weights[i] = op.scale * affinities[chosen[i]] / divisor;
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
