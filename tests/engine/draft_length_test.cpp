// Adaptive draft length on a simulated clock, and the n-gram drafter.
#include "engine/draft_length.h"

#include <gtest/gtest.h>

namespace tandem::engine {
namespace {

struct Costs {
    double row, drafting;   // in plain steps
    int stalled_step = -1;  // it takes 200 plain steps longer
};

// Gives the tokens generated in a plain step's time, when `right(step)` of every five draft tokens are accepted.
double speed(AdaptiveDraftLength& draft_length, Costs costs, int tokens, const std::function<int(int)>& right) {
    Draft draft;
    double time = 0;
    int made = 0;
    for (int step = 0; made < tokens; ++step) {
        const DraftPlan plan = draft_length.choose({{&draft}}, 1);
        const int correct = draft.tokens.empty() ? 0 : right(step), kept = std::min(plan.rows(), correct + 1);
        std::vector<text::Token> gained(kept, 0);
        std::fill_n(gained.begin(), std::min(correct, kept), 1);
        const double seconds =
            1 + costs.row * (plan.rows() - 1) + plan.drafting * costs.drafting + 200 * int(step == costs.stalled_step);
        draft_length.calibrate(draft, gained);
        draft_length.observe(plan, kept, seconds);
        draft = plan.drafting > 0 ? Draft{std::vector(5, 1), std::vector(5, 0.95F)} : Draft{};
        time += seconds;
        made += kept;
    }
    return made / time;
}

constexpr Costs gpu{0.15, 0.3}, cpu{0.6, 2};

TEST(AdaptiveDraftLength, AConfidentDrafterThatIsAlwaysWrongCostsLittle) {
    for (const Costs costs : {gpu, cpu}) {
        AdaptiveDraftLength draft_length;
        EXPECT_GE(speed(draft_length, costs, 256, [](int) { return 0; }), 0.93);
        EXPECT_LT(draft_length.calibrated(0.95F), 0.5);
    }
}

TEST(AdaptiveDraftLength, NearsTheBestFixedWidth) {
    for (const int right : {1, 3, 5}) {
        AdaptiveDraftLength draft_length;
        const double best = (right + 1) / (1 + gpu.row * right + gpu.drafting);
        EXPECT_GT(speed(draft_length, gpu, 2000, [=](int) { return right; }), 0.85 * best) << right;
    }
}

TEST(AdaptiveDraftLength, ResumesWhenDraftsComeRightAgain) {
    AdaptiveDraftLength draft_length;
    speed(draft_length, gpu, 1000, [](int) { return 0; });
    EXPECT_GT(speed(draft_length, gpu, 1000, [](int) { return 5; }), 2);
}

// The first steps are those that time a plain step, the drafter and the first widths.
TEST(AdaptiveDraftLength, RecoversFromAStalledStep) {
    for (const int right : {0, 5}) {
        const double best = std::max((right + 1) / (1 + gpu.row * right + gpu.drafting), 1.0);
        for (int stalled = 0; stalled < 8; ++stalled) {
            AdaptiveDraftLength draft_length;
            speed(draft_length, {gpu.row, gpu.drafting, stalled}, 2000, [=](int) { return right; });
            EXPECT_GT(speed(draft_length, gpu, 10'000, [=](int) { return right; }), 0.97 * best)
                << right << " right, stalled at " << stalled;
        }
    }
}

TEST(AdaptiveDraftLength, ResumesWhenRowsBecomeCheap) {
    AdaptiveDraftLength draft_length;
    EXPECT_GT(speed(draft_length, {1.5, 0.3}, 5000, [](int) { return 5; }), 0.97);
    EXPECT_GT(speed(draft_length, gpu, 10'000, [](int) { return 5; }), 2.5);
}

TEST(AdaptiveDraftLength, GivesSpareRowsToTheLikeliestDrafts) {
    AdaptiveDraftLength draft_length;
    for (int step = 0; step < 2; ++step) draft_length.observe({.runs = 3}, 3, 1);
    const Draft none, sure{std::vector(5, 1), std::vector(5, 0.9F)}, doubtful{std::vector(5, 1), std::vector(5, 0.7F)};
    const DraftPlan plan = draft_length.choose({{&doubtful, &none, &sure}}, 0, 8);
    EXPECT_EQ(plan.rows(), 8);
    EXPECT_EQ(plan.verified, (std::array<int, max_decode_rows>{1, 0, 4}));
}

TEST(AdaptiveDraftLength, ManyRequestsGetRowsOnlyWhereTheyPay) {
    constexpr int requests = 20;
    const Draft sure{std::vector(5, 1), std::vector(5, 0.95F)}, doubtful{std::vector(5, 1), std::vector(5, 0.2F)};
    std::vector<const Draft*> drafts(requests, &doubtful);
    drafts[3] = drafts[17] = &sure;
    // A further row costs half of what a request's own does.
    AdaptiveDraftLength draft_length;
    for (int step = 0; step < 2; ++step) draft_length.observe({.runs = requests}, requests, 1);
    draft_length.observe({.runs = requests, .verified = {5, 5, 5, 5}}, requests, 1.5);
    const DraftPlan plan = draft_length.choose(drafts, 0);
    for (int run = 0; run < requests; ++run) EXPECT_EQ(plan.verified[run], drafts[run] == &sure ? 5 : 0) << run;
}

TEST(NgramDrafter, ContinuesTheLatestOfTheLongestMatches) {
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
