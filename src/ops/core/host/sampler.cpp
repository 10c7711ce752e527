#include "ops/core/host/sampler.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"

namespace tandem::ops {
namespace {

// Candidates are always in ascending order of token, which is what sends ties to the lower id.
using Candidates = std::span<Candidate>;

void read_logits(const float* logits, const float* added, const Row& row, const RowSampling& sampling, Candidates all) {
    for (int32_t token = 0; token < std::ssize(all); ++token)
        all[token] = {sampling.steered(added != nullptr ? logits[token] + added[token] : logits[token], token), token,
                      0};
    if (!sampling.penalises()) return;
    for (int position = std::max(sampling.penalty_begin, 0); position <= row.position; ++position) {
        const auto token = size_t(token_at(row, position));
        if (token < all.size()) ++all[token].weight;
    }
    for (Candidate& candidate : all)
        candidate.logit = finite_logit(sampling.penalised(candidate.logit, int(candidate.weight)));
}

template <class Predicate>
Candidates keep_if(Candidates candidates, const Predicate& keeps) {
    size_t count = 0;
    for (const Candidate candidate : candidates)
        if (keeps(candidate)) candidates[count++] = candidate;
    return candidates.first(count);
}

// Keeps those at or above the highest logit at which the weights reach `required`. The level is found a byte at a
// time, which needs no sort.
Candidates keep_heaviest(Candidates candidates, uint64_t required) {
    uint32_t level = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        std::array<uint64_t, 256> weights{};
        for (const Candidate& candidate : candidates) {
            const uint32_t digit = (ordered_key(candidate.logit) ^ level) >> shift;
            if (digit < weights.size()) weights[digit] += candidate.weight;
        }
        uint32_t digit = 255;
        for (; digit > 0 && weights[digit] < required; --digit) required -= weights[digit];
        level |= digit << shift;
    }
    return keep_if(candidates, [&](const Candidate& candidate) { return ordered_key(candidate.logit) >= level; });
}

Candidates keep_top_k(Candidates candidates, int top_k) {
    if (top_k <= 0 || size_t(top_k) >= candidates.size()) return candidates;
    for (Candidate& candidate : candidates) candidate.weight = 1;
    return keep_heaviest(candidates, top_k);
}

Candidates keep_top_p(Candidates candidates, const RowSampling& sampling, float largest) {
    if (sampling.settings.top_p >= 1) return candidates;
    uint64_t total = 0;
    for (Candidate& candidate : candidates) {
        candidate.weight = sampling.mass(candidate.logit, largest);
        total += candidate.weight;
    }
    return keep_heaviest(candidates, sampling.required_mass(total));
}

Candidates keep_min_p(Candidates candidates, const RowSampling& sampling, float largest) {
    if (sampling.settings.min_p <= 0) return candidates;
    return keep_if(candidates, [&](const Candidate& candidate) {
        return sampling.relative_probability(candidate.logit, largest) >= sampling.settings.min_p;
    });
}

int32_t sample_among(Candidates candidates, const RowSampling& sampling, int position) {
    const Candidate best = std::ranges::max(candidates, {}, &Candidate::logit);
    if (!(sampling.settings.temperature > 0)) return best.token;
    candidates = keep_top_k(candidates, sampling.settings.top_k);
    candidates = keep_top_p(candidates, sampling, best.logit);
    candidates = keep_min_p(candidates, sampling, best.logit);

    int32_t winner = best.token;
    float winning_score = -std::numeric_limits<float>::infinity();
    for (const Candidate& candidate : candidates) {
        if (sampling.gumbel_ceiling(candidate.logit, best.logit, position, candidate.token) <= winning_score) continue;
        const float score = sampling.gumbel_score(candidate.logit, best.logit, position, candidate.token);
        if (score > winning_score) {
            winner = candidate.token;
            winning_score = score;
        }
    }
    return winner;
}

// The list is sorted by logit, and a later token enters it only with a larger one.
void list_best(std::span<const float> logits, int best, RowScores& out) {
    int listed = 0;
    for (int32_t token = 0; token < std::ssize(logits); ++token) {
        const float logit = finite_logit(logits[token]);
        if (listed == best && logit <= out.best_logits[best - 1]) continue;
        listed = std::min(listed + 1, best);
        int place = listed - 1;
        for (; place > 0 && logit > out.best_logits[place - 1]; --place) {
            out.best_logits[place] = out.best_logits[place - 1];
            out.best_tokens[place] = out.best_tokens[place - 1];
        }
        out.best_logits[place] = logit;
        out.best_tokens[place] = token;
    }
}

#ifdef __x86_64__
// This gives the same bits, without a library call for each fused multiply-add.
template <class Work>
[[gnu::target("fma"), gnu::flatten]] auto with_fma(const Work& work) {
    return work();
}
#endif

template <class Work>
auto at_best_speed(const Work& work) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("fma")) return with_fma(work);
#endif
    return work();
}

}  // namespace

std::span<Candidate> SamplerScratch::candidates(int vocabulary) {
    if (vocabulary <= 0 || size_t(vocabulary) > candidates_.size())
        refuse("sample: a vocabulary of {} is not supported; the back end was prepared for {}", vocabulary,
               candidates_.size());
    return std::span(candidates_).first(vocabulary);
}

void sample_row_on_host(const Sample& op, int index, SamplerScratch& scratch) {
    const Candidates all = scratch.candidates(op.vocabulary);
    const Row& row = op.rows.at[index];
    const RowSampling& sampling = op.sampling[index];
    read_logits(op.logits.row(index), op.added.data != nullptr ? op.added.row(index) : nullptr, row, sampling, all);
    op.tokens[index] = at_best_speed([&] { return sample_among(all, sampling, row.position); });
}

void score_on_host(std::span<const float> logits, int32_t token, int best, RowScores& out) {
    list_best(logits, best, out);
    out.logit = finite_logit(logits[token]);
    out.mass = at_best_speed([&, largest = out.best_logits[0]] {
        uint64_t mass = 0;
        for (const float logit : logits) mass += RowScores::mass_of(finite_logit(logit), largest);
        return mass;
    });
}

void score_row_on_host(const Score& op, int index) {
    score_on_host({op.logits.row(index), size_t(op.vocabulary)}, op.tokens[index], op.best, op.out[index]);
}

}  // namespace tandem::ops
