// The draw of ops/core/sampling.h, for back ends whose memory is the host's.
#pragma once

#include <vector>

#include "ops/core/operations.h"

namespace tandem::ops {

// A token that is still in the draw.
struct Candidate {
    float logit;
    int32_t token;
    uint64_t weight;  // in turn its occurrences, 1 for top-k, and its mass for top-p
};

// One for each thread that samples at a time.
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
void sample_on_host(const Sample& op, SamplerScratch& scratch);

}  // namespace tandem::ops
