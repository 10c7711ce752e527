// Adaptive draft length: chooses how many draft tokens a step verifies, and whether it drafts at all, from measured
// step times and acceptance rates.
#pragma once

#include <array>
#include <numeric>

#include "tandem/engine/drafts.h"
#include "tandem/engine/options.h"

namespace tandem::engine {

struct DraftPlan {
    int runs = 1;                                 // requests in the step
    std::array<int, max_decode_rows> verified{};  // draft tokens that each request verifies
    int drafting = 0;                             // requests that the model's drafter continues, in one batch

    [[nodiscard]] int rows() const { return std::accumulate(verified.begin(), verified.end(), runs); }
};

class AdaptiveDraftLength {
public:
    // Takes one draft for each request, and maximises the expected tokens a second. Drafting is suspended while it has
    // cost more time than it has saved.
    [[nodiscard]] DraftPlan choose(std::span<const Draft* const> drafts, int drafters,
                                   int most_rows = max_decode_rows) const;
    // Compares a draft with the tokens that really followed.
    void calibrate(const Draft& draft, std::span<const text::Token> gained);
    void observe(const DraftPlan& plan, int tokens, double seconds);

    // The recent acceptance rate of draft tokens with about this confidence.
    [[nodiscard]] double calibrated(float confidence) const;

private:
    struct Timing {
        double seconds = 0;  // 0 is unknown
        int age = 0;         // steps since its last sample

        void add(double sample);
        void grow_older();
    };
    struct Bin {
        double right = 0, tried = 0;
    };

    [[nodiscard]] double drafting_seconds(const DraftPlan& plan) const;
    [[nodiscard]] double seconds_for(const DraftPlan& plan) const;

    std::array<Timing, max_decode_rows + 1> verifying_;  // indexed by the step's rows
    std::array<Timing, max_decode_rows + 1> drafting_;   // indexed by the requests that draft
    bool warm_ = false;  // the very first step has cold caches, and its time is not used
    std::array<Bin, 8> bins_;
    double credit_ = 1;  // the time that speculation has saved, counted in plain steps
};

}  // namespace tandem::engine
