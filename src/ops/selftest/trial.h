// The cases on which tile choices are timed.
#pragma once

#include "ops/selftest/case.h"

namespace tandem::selftest {

struct Trial {
    // A value's time is the sum over the row counts.
    struct Choice {
        int ops::TileChoices::*member;
        std::vector<int> row_counts;
    };

    std::vector<Case> cases;
    std::vector<Choice> choices;
};

// No trial has more rows, or a longer context.
constexpr int trial_rows = 1024, trial_context = 65536;

}  // namespace tandem::selftest
