// Chooses how many drafts a step verifies, and whether it makes new ones, from measured times and acceptance.
#pragma once

#include <array>

#include "engine/drafts.h"

namespace tandem::engine {

struct Pace {
    int width = 1;
    bool drafts = false;  // the step also runs the model's drafter
};

class Pacer {
public:
    // The width with the most expected tokens a second. Drafting pauses while it is in debt.
    [[nodiscard]] Pace choose(const Draft& draft, bool has_drafter) const;
    // `drawn` has a token for each row, and the first `kept` count.
    void observe(const Draft& draft, Pace pace, std::span<const text::Token> drawn, int kept, double seconds);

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

    [[nodiscard]] double seconds_for(Pace pace) const;

    std::array<Timing, max_draft_width + 1> verifying_;  // by width
    Timing drafting_;
    bool warm_ = false;  // the very first step has cold caches, and its time is not used
    std::array<Bin, 8> bins_;
    double credit_ = 1;  // plain steps that speculation has saved
};

}  // namespace tandem::engine
