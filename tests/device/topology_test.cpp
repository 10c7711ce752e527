#include "device/cpu/topology.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/error.h"
#include "device/cpu/pages.h"

namespace tandem::device::cpu {
namespace {

using Places = std::vector<Processors>;

Places four_cores() { return {{0, 4}, {1, 5}, {2, 6}, {3, 7}}; }

TEST(PlanThreads, GivesEachCoreOneThread) {
    const ThreadPlan plan = plan_threads(four_cores(), std::nullopt, 0);
    EXPECT_EQ(plan.places, four_cores());
    EXPECT_FALSE(plan.crowded);
}

TEST(PlanThreads, FewerThreadsStillCoverEveryCore) {
    EXPECT_EQ(plan_threads(four_cores(), std::nullopt, 2).places, (Places{{0, 4, 1, 5}, {2, 6, 3, 7}}));
    EXPECT_EQ(plan_threads(four_cores(), std::nullopt, 3).places, (Places{{0, 4, 1, 5}, {2, 6}, {3, 7}}));
}

TEST(PlanThreads, MoreThreadsThanCoresShareThem) {
    const ThreadPlan plan = plan_threads(four_cores(), std::nullopt, 8);
    EXPECT_EQ(plan.places, (Places{{0}, {4}, {1}, {5}, {2}, {6}, {3}, {7}}));
    EXPECT_FALSE(plan.crowded);
}

TEST(PlanThreads, MoreThreadsThanProcessorsAreNotPinned) {
    const ThreadPlan plan = plan_threads(four_cores(), std::nullopt, 9);
    EXPECT_EQ(plan.places, Places(9));
    EXPECT_TRUE(plan.crowded);
    EXPECT_EQ(plan_threads({}, std::nullopt, 0).places, Places(1));
}

TEST(PlanThreads, RoundsAContainersLimitDown) {
    EXPECT_EQ(plan_threads(four_cores(), 2.9, 0).places.size(), 2U);
    EXPECT_EQ(plan_threads(four_cores(), 0.5, 0).places.size(), 1U);
    EXPECT_EQ(plan_threads(four_cores(), 64.0, 0).places.size(), 4U);
    EXPECT_FALSE(plan_threads(four_cores(), 2.9, 0).crowded);
}

TEST(PlanThreads, AChosenCountMayExceedTheLimit) {
    const ThreadPlan plan = plan_threads(four_cores(), 2.0, 4);
    EXPECT_EQ(plan.places.size(), 4U);
    EXPECT_TRUE(plan.crowded);
}

TEST(PlanThreads, RefusesCountsOutOfRange) {
    EXPECT_THROW(plan_threads(four_cores(), std::nullopt, -1), InputError);
    EXPECT_THROW(plan_threads(four_cores(), std::nullopt, max_threads + 1), InputError);
    EXPECT_EQ(plan_threads(four_cores(), std::nullopt, max_threads).places.size(), size_t{max_threads});
}

TEST(Topology, FollowsTheAffinityMask) {
    const Topology topology = find_topology();
    ASSERT_FALSE(topology.cores.empty());
    const Processors place = {topology.cores.back().back()};
    std::thread([&] {
        pin_this_thread(place);
        EXPECT_EQ(find_topology().cores, Places{place});
    }).join();
}

TEST(Pages, AnAllocationLargeEnoughToInterleaveIsAlignedZeros) {
    constexpr size_t bytes = (size_t{64} << 20) + 1;
    const Memory memory = allocate_pages(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % huge_page_bytes, 0U);
    EXPECT_EQ(memory.get()[0], std::byte{0});
    EXPECT_EQ(memory.get()[bytes - 1], std::byte{0});
}

}  // namespace
}  // namespace tandem::device::cpu
