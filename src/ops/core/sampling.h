// How a token is sampled from logits. Every back end samples the same token from the same logits.
//
//   1. Biases are added, and tokens outside the mask get the lowest logit. Then penalties change the logits of tokens
//      seen from `penalty_begin` up to the row's own position.
//   2. At temperature 0 the largest logit wins.
//   3. top-k keeps every logit that reaches the k-th largest.
//   4. top-p keeps every logit that reaches the highest level above which the kept mass is at least
//      required_mass(mass kept by top-k). Masses are integers, so their sums have no order.
//   5. min-p keeps those whose relative_probability is at least min_p.
//   6. The largest gumbel_score wins (the Gumbel-max trick).
//
// Ties go to the lower id.
#pragma once

#include <cfloat>

#include "ops/numerics.h"
#include "tandem/base/sampling.h"

namespace tandem::ops {

// A NaN counts as the lowest logit.
TANDEM_PORTABLE float finite_logit(float logit) {
    return logit > -FLT_MAX ? (logit < FLT_MAX ? logit : FLT_MAX) : -FLT_MAX;
}

// What the sampler needs for one row. By default it is greedy, which costs the least.
struct RowSampling {
    Sampling settings{.temperature = 0};
    int32_t penalty_begin = 0;          // a position
    const float* biases = nullptr;      // [vocabulary], or null
    const uint32_t* allowed = nullptr;  // a bit for each token, from the lowest of each word; null allows all

    TANDEM_PORTABLE float steered(float logit, int token) const {
        if (allowed != nullptr && (allowed[token / 32] >> (token % 32) & 1) == 0) return -FLT_MAX;
        return finite_logit(biases != nullptr ? logit + biases[token] : logit);
    }
    TANDEM_PORTABLE bool penalises() const {
        return settings.repeat_penalty != 1 || settings.presence_penalty != 0 || settings.frequency_penalty != 0;
    }
    TANDEM_PORTABLE float penalised(float logit, int occurrences) const {
        if (occurrences == 0) return logit;
        const float scaled = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
        return scaled - fmaf(float(occurrences), settings.frequency_penalty, settings.presence_penalty);
    }
    TANDEM_PORTABLE float relative_probability(float logit, float largest) const {
        return exponential((logit - largest) / settings.temperature);
    }
    TANDEM_PORTABLE uint64_t mass(float logit, float largest) const {
        return uint64_t(relative_probability(logit, largest) * 0x1p36F);
    }
    TANDEM_PORTABLE uint64_t required_mass(uint64_t total) const {
        const auto required = settings.top_p > 0 ? uint64_t(double(total) * double(settings.top_p)) : 0;
        return required > 0 ? required : 1;
    }
    // The noise depends on the seed, the position and the token alone, so no other sample can shift it.
    TANDEM_PORTABLE float gumbel_score(float logit, float largest, int position, int token) const {
        const float uniform = fminf(gumbel_uniform(position, token), 0x1.fffffep-1F);
        return (logit - largest) / settings.temperature - logarithm(-logarithm_of_one_plus(-uniform));
    }
    // An upper bound of gumbel_score that needs no logarithm: the noise is at most −ln(uniform), which its exponent
    // bounds.
    TANDEM_PORTABLE float gumbel_ceiling(float logit, float largest, int position, int token) const {
        const int halvings = 127 - int(bits_of(gumbel_uniform(position, token)) >> 23);
        return (logit - largest) / settings.temperature + float(halvings) * 0.7F;
    }

private:
    TANDEM_PORTABLE float gumbel_uniform(int position, int token) const {
        const uint64_t random = scramble(scramble(settings.seed) ^ (uint64_t(position) << 32 | uint32_t(token)));
        return float(int64_t(random >> 24) + 1) * 0x1p-40F;
    }
    // The SplitMix64 finaliser.
    TANDEM_PORTABLE static uint64_t scramble(uint64_t z) {
        z += 0x9e3779b97f4a7c15ULL;
        z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
        z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
        return z ^ (z >> 31);
    }
};

}  // namespace tandem::ops
