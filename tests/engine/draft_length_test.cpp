// The choice of width and of drafts, on a made-up clock.
#include "engine/draft_length.h"

#include <gtest/gtest.h>

namespace tandem::engine {
namespace {

struct Machine {
    double row, drafting;  // in plain steps
};

// Tokens for each plain step's time, when `right(step)` drafts of each five are right.
double speed(AdaptiveDraftLength& pacer, Machine machine, int tokens, const std::function<int(int)>& right) {
    Draft draft;
    double time = 0;
    int made = 0;
    for (int step = 0; made < tokens; ++step) {
        const Pace pace = pacer.choose({{&draft}}, 1);
        const int correct = draft.tokens.empty() ? 0 : right(step), kept = std::min(pace.rows(), correct + 1);
        std::vector<text::Token> gained(kept, 0);
        std::fill_n(gained.begin(), std::min(correct, kept), 1);
        const double seconds = 1 + machine.row * (pace.rows() - 1) + pace.drafting * machine.drafting;
        pacer.calibrate(draft, gained);
        pacer.observe(pace, kept, seconds);
        draft = pace.drafting > 0 ? Draft{std::vector(5, 1), std::vector(5, 0.95F)} : Draft{};
        time += seconds;
        made += kept;
    }
    return made / time;
}

constexpr Machine gpu{0.15, 0.3}, cpu{0.6, 2};

TEST(AdaptiveDraftLength, AConfidentDrafterThatIsAlwaysWrongCostsLittle) {
    for (const Machine machine : {gpu, cpu}) {
        AdaptiveDraftLength pacer;
        EXPECT_GE(speed(pacer, machine, 256, [](int) { return 0; }), 0.93);
        EXPECT_LT(pacer.calibrated(0.95F), 0.5);
    }
}

TEST(AdaptiveDraftLength, NearsTheBestFixedWidth) {
    for (const int right : {1, 3, 5}) {
        AdaptiveDraftLength pacer;
        const double best = (right + 1) / (1 + gpu.row * right + gpu.drafting);
        EXPECT_GT(speed(pacer, gpu, 2000, [=](int) { return right; }), 0.85 * best) << right;
    }
}

TEST(AdaptiveDraftLength, ResumesWhenDraftsComeRightAgain) {
    AdaptiveDraftLength pacer;
    speed(pacer, gpu, 1000, [](int) { return 0; });
    EXPECT_GT(speed(pacer, gpu, 1000, [](int) { return 5; }), 2);
}

TEST(AdaptiveDraftLength, GivesSpareRowsToTheLikeliestDrafts) {
    AdaptiveDraftLength pacer;
    for (int step = 0; step < 2; ++step) pacer.observe({.runs = 3}, 3, 1);
    const Draft none, sure{std::vector(5, 1), std::vector(5, 0.9F)}, doubtful{std::vector(5, 1), std::vector(5, 0.7F)};
    const Pace pace = pacer.choose({{&doubtful, &none, &sure}}, 0);
    EXPECT_EQ(pace.rows(), max_step_rows);
    EXPECT_EQ(pace.verified, (std::array{1, 0, 4, 0, 0, 0, 0, 0}));
}

TEST(ContextDrafts, ContinueTheLatestOfTheLongestMatches) {
    using Text = std::vector<text::Token>;
    EXPECT_EQ(draft_from_context(Text{1, 2, 3, 4, 5, 6, 7, 9, 2, 8, 1, 2}).tokens, (Text{3, 4, 5, 6, 7}));
    EXPECT_EQ(draft_from_context(Text{1, 5, 1, 6, 7, 1}).tokens, (Text{6, 7, 1, 6, 7}));
    EXPECT_TRUE(draft_from_context(Text{1, 2, 3}).tokens.empty());
    EXPECT_TRUE(draft_from_context(Text{}).tokens.empty());
    EXPECT_GT(draft_from_context(Text{1, 2, 3, 1, 2}).confidences[0],
              draft_from_context(Text{1, 2, 3, 2}).confidences[0]);
}

}  // namespace
}  // namespace tandem::engine
