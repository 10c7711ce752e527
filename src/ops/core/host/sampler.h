// The sampling of ops/core/sampling.h and the scores of its logits, for back ends whose memory is the host's.
#pragma once

#include <vector>

#include "ops/core/operations.h"

namespace tandem::ops {

// A token that no filter has removed yet.
struct Candidate {
    float logit;
    int32_t token;
    uint64_t weight;  // first its occurrences, then 1 for top-k, then its mass for top-p
};

// Each thread that samples needs its own.
class SamplerScratch {
public:
    SamplerScratch() = default;
    explicit SamplerScratch(int vocabulary) : candidates_(vocabulary) {}

    static size_t bytes(int vocabulary) { return size_t(vocabulary) * sizeof(Candidate); }
    // Refuses a vocabulary larger than the one that it was made for.
    std::span<Candidate> candidates(int vocabulary);

private:
    std::vector<Candidate> candidates_;
};

// Allocates nothing. A logit that is not a number counts as the lowest, so the result is always a token.
void sample_row_on_host(const Sample& op, int index, SamplerScratch& scratch);

void score_on_host(std::span<const float> logits, int32_t token, int best, RowScores& out);
void score_row_on_host(const Score& op, int index);

}  // namespace tandem::ops
