#include "experts/stage_planner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tandem::experts {
namespace {

using Widths = std::pair<int, int>;

Widths widths(const Split& split) { return {split.main, split.peer}; }

TEST(StagePlanner, GivesThePublishedExamples) {
    EXPECT_EQ(widths(explicit_split(2048, 32, 0.25)), Widths(1536, 512));
    EXPECT_EQ(widths(explicit_split(2048, 32, 0.001)), Widths(2016, 32));
    EXPECT_EQ(widths(explicit_split(2050, 32, 0.5)), Widths(2050, 0));
    EXPECT_EQ(widths(balanced_split(2048, 32, {3}, {1})), Widths(1536, 512));
    EXPECT_EQ(widths(balanced_split(2048, 32, {4.4}, {1})), Widths(1664, 384));
    EXPECT_EQ(widths(balanced_split(2048, 32, {3, 0}, {1, 1000})), Widths(2048, 0));
}

TEST(StagePlanner, Edges) {
    EXPECT_EQ(widths(explicit_split(64, 32, 1)), Widths(0, 64));
    EXPECT_EQ(widths(explicit_split(64, 32, 0.999)), Widths(32, 32));
    EXPECT_EQ(widths(explicit_split(32, 32, 0.5)), Widths(32, 0));
    EXPECT_EQ(widths(explicit_split(4, 0, 0.375)), Widths(2, 2));  // a half rounds up
    EXPECT_EQ(explicit_split(-5, 32, 0.5).width, 0);
    EXPECT_FALSE(explicit_split(0, 32, 1).valid());
    EXPECT_TRUE(explicit_split(64, 32, 1).uses_peer());
    EXPECT_FALSE(explicit_split(64, 32, 1).is_split());
    EXPECT_TRUE(explicit_split(64, 32, 0.1).is_split());
    EXPECT_EQ(explicit_split(64, 32, 0.1).peer_fraction(), 0.5);
}

TEST(StagePlanner, NonsenseLeavesEverythingOnMain) {
    for (const double bad : {-0.1, 1.1, double(NAN), double(INFINITY)}) EXPECT_EQ(explicit_split(64, 32, bad).peer, 0);
    for (const Load bad : {Load{0}, {-1}, {NAN}, {INFINITY}, {1, -1}, {1, NAN}}) {
        EXPECT_EQ(widths(balanced_split(64, 32, bad, {1})), Widths(64, 0));
        EXPECT_EQ(widths(balanced_split(64, 32, {1}, bad)), Widths(64, 0));
    }
    EXPECT_EQ(widths(balanced_split(64, 0, {1}, {1})), Widths(64, 0));
}

TEST(StagePlanner, WidthsSumAndAlignAndAreWithinAUnitOfTheBest) {
    std::mt19937_64 random(4);
    const auto real = [&](double most) { return most * double(random() % 1000) / 1000; };
    for (int trial = 0; trial < 5000; ++trial) {
        const int alignment = 1 << random() % 9, width = alignment * int(1 + random() % 80);
        const Load main{std::exp(real(6) - 3), trial % 2 * real(width)};
        const Load peer{std::exp(real(6) - 3), trial % 3 * real(width)};
        const Split split = balanced_split(width, alignment, main, peer);
        ASSERT_EQ(split.main + split.peer, width) << trial;
        ASSERT_EQ(split.peer % alignment, 0) << trial;
        ASSERT_GE(std::min(split.main, split.peer), 0) << trial;

        const auto time_with = [&](int share) {
            return std::max((main.queued + (width - share)) / main.rate, (peer.queued + share) / peer.rate);
        };
        ASSERT_DOUBLE_EQ(finish_time(split, main, peer), time_with(split.peer)) << trial;
        double best = INFINITY, best_nearby = INFINITY;
        for (int share = 0; share <= width; share += alignment) {
            best = std::min(best, time_with(share));
            if (std::abs(share - split.peer) <= alignment) best_nearby = std::min(best_nearby, time_with(share));
        }
        ASSERT_EQ(best_nearby, best) << trial;
        ASSERT_LE(time_with(split.peer), best + alignment / std::min(main.rate, peer.rate) * (1 + 1e-9)) << trial;
    }
}

}  // namespace
}  // namespace tandem::experts
