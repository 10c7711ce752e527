#include "experts/division.h"

#include <gmock/gmock.h>

namespace tandem::experts {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Two layers of twelve experts, of one byte each.
Division divide(std::vector<Bidder> bidders, const Hotness& hotness = {2, 12}, const HotSets& hot = HotSets(2)) {
    const std::vector<uint64_t> bytes{1, 1};
    return divide_cold_experts(hotness, hot, bytes, std::move(bidders), 6);
}

std::vector<size_t> counts_in(const Division& division, int layer) {
    std::vector<size_t> counts;
    for (const HotSets& share : division.shares) counts.push_back(share[layer].size());
    return counts;
}

TEST(DividingColdExperts, FollowsTheRatesInEachLayer) {
    const Division division = divide({{1, 99, 2}, {3, 99, 2}});
    for (const int layer : {0, 1}) EXPECT_THAT(counts_in(division, layer), ElementsAre(3, 9));
    EXPECT_THAT(division.left_over, ElementsAre(IsEmpty(), IsEmpty()));
}

TEST(DividingColdExperts, GivesAVerySlowOwnerOnlyWhatFitsNowhereElse) {
    EXPECT_THAT(counts_in(divide({{1, 99, 2}, {7, 99, 2}}), 0), ElementsAre(0, 12));
    EXPECT_THAT(counts_in(divide({{1, 99, 2}, {7, 20, 2}}), 0), ElementsAre(2, 10));
}

TEST(DividingColdExperts, LeavesTheLeastUsedOverAndSkipsTheHot) {
    Hotness hotness(2, 12);
    for (std::vector<uint64_t>& counts : hotness.counts) std::fill(counts.begin() + 2, counts.end(), 100);
    const Division division = divide({{1, 18, 2}}, hotness, {{11}, {5}});
    EXPECT_THAT(division.left_over, ElementsAre(ElementsAre(0, 1), ElementsAre(0, 1)));
    EXPECT_THAT(division.shares[0][1], ElementsAre(2, 3, 4, 6, 7, 8, 9, 10, 11));
}

TEST(DividingColdExperts, KeepsADraftersLayersFromAWorker) {
    EXPECT_THAT(counts_in(divide({{5, 99, 1}, {1, 99, 2}}), 1), ElementsAre(0, 12));
}

}  // namespace
}  // namespace tandem::experts
