#include "device/cpu/topology.h"

#include <gtest/gtest.h>
#include <hwloc.h>

#include <thread>

#include "base/error.h"
#include "device/cpu/pages.h"
#include "support/files.h"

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

TEST(PlanThreads, FastCoresComeFirstAndKindsDoNotMix) {
    const Topology mixed{"", {{4}, {5}}, {{0}, {1}, {2}, {3}}};
    const auto places = [&](int threads) { return plan_threads_by_kind(mixed, std::nullopt, threads).places; };
    EXPECT_EQ(places(1), (Places{{4, 5}}));
    EXPECT_EQ(places(2), (Places{{4}, {5}}));
    EXPECT_EQ(places(4), (Places{{4}, {5}, {0, 1}, {2, 3}}));
    EXPECT_EQ(places(0), (Places{{4}, {5}, {0}, {1}, {2}, {3}}));
    EXPECT_EQ(plan_threads_by_kind(mixed, 2.5, 0).places, (Places{{4}, {5}}));
}

// hwloc takes a machine's description from the file that this variable names.
TEST(Topology, TellsEfficientCoresByTheirFrequency) {
    const test::TemporaryFolder folder;
    const std::string path = folder / "machine.xml";
    hwloc_topology_t machine = nullptr;
    hwloc_topology_init(&machine);
    hwloc_topology_set_synthetic(machine, "core:4 pu:1");
    hwloc_topology_load(machine);
    for (int core = 0; core < 4; ++core) {
        std::string name = "FrequencyMaxMHz", frequency = std::array{"2808", "3900", "2860", "4004"}[core];
        hwloc_info_s info{name.data(), frequency.data()};
        hwloc_cpukinds_register(machine, hwloc_get_obj_by_type(machine, HWLOC_OBJ_CORE, core)->cpuset, -1, 1, &info, 0);
    }
    ASSERT_EQ(hwloc_topology_export_xml(machine, path.c_str(), 0), 0);
    hwloc_topology_destroy(machine);

    setenv("HWLOC_XMLFILE", path.c_str(), 1);
    const Topology found = find_topology();
    unsetenv("HWLOC_XMLFILE");
    EXPECT_EQ(found.cores, (Places{{1}, {3}}));
    EXPECT_EQ(found.efficient_cores, (Places{{0}, {2}}));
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
