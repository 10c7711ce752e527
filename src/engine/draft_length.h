// Chooses how many drafts a step verifies, and whether it makes new ones, from measured times and acceptance.
#pragma once

#include <array>
#include <numeric>

#include "tandem/engine/drafts.h"
#include "tandem/engine/options.h"

namespace tandem::engine {

struct Pace {
    int runs = 1;                               // answers in the step
    std::array<int, max_step_rows> verified{};  // drafts of each
    int drafting = 0;                           // runs of the model's drafter

    [[nodiscard]] int rows() const { return std::accumulate(verified.begin(), verified.end(), runs); }
};

class AdaptiveDraftLength {
public:
    // Takes a draft for each answer, and gives the rows with the most expected tokens a second. Drafting pauses while
    // it is in debt.
    [[nodiscard]] Pace choose(std::span<const Draft* const> drafts, int drafters) const;
    // `gained` are the tokens that followed the text which the draft was for.
    void calibrate(const Draft& draft, std::span<const text::Token> gained);
    void observe(const Pace& pace, int tokens, double seconds);

    // The share of drafts of about this confidence that were right lately.
    [[nodiscard]] double calibrated(float confidence) const;

private:
    struct Timing {
        double seconds = 0;  // 0 is unknown

        void add(double sample);
    };
    struct Bin {
        double right = 0, tried = 0;
    };

    [[nodiscard]] double drafting_seconds(const Pace& pace) const;
    [[nodiscard]] double seconds_for(const Pace& pace) const;

    std::array<Timing, max_step_rows + 1> verifying_;  // by rows
    Timing drafting_;
    bool warm_ = false;  // the very first step has cold caches, and its time is not used
    std::array<Bin, 8> bins_;
    double credit_ = 1;  // plain steps that speculation has saved
};

}  // namespace tandem::engine
