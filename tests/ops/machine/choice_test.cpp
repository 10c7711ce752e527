// What `auto` chooses, and what is planned, on machines that are only described.
#include "ops/backends/devices/choice.h"

#include <gmock/gmock.h>

#include <set>

#include "device/profiles/profile.h"
#include "support/refusal.h"
#include "tandem/engine/engine.h"

namespace tandem::test {
namespace {

using device::DescribedDevice;
using ops::Machine;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr uint64_t gib = uint64_t{1} << 30;
constexpr ops::MainNeeds two_bit_file{8 * gib, 81 * gib};

// No machine has these architectures, so the descriptions are used wherever the tests run.
DescribedDevice discrete(const std::string& id, uint64_t gibibytes, double gb_s) {
    return {{id, "a card", gibibytes * gib, gibibytes * gib, id.starts_with("hip") ? "gfx1299" : "sm_99"}, gb_s * 1e9};
}

DescribedDevice integrated(const std::string& id, uint64_t pool, bool carved_out = false, double gb_s = 230) {
    return {{id, "an APU", pool * gib, pool * gib, "gfx1159", "", true, carved_out}, gb_s * 1e9};
}

DescribedDevice host(uint64_t gibibytes, double gb_s = 110) {
    return {{"cpu", "a CPU", gibibytes * gib, gibibytes * gib}, gb_s * 1e9};
}

std::string main_of(std::vector<DescribedDevice> devices, ops::MainNeeds needs = two_bit_file) {
    return choose_main(Machine(std::move(devices)), needs);
}

TEST(DeviceChoice, MainIsTheFastestThatHoldsTheDenseWeights) {
    EXPECT_EQ(main_of({host(120)}), "cpu");
    EXPECT_EQ(main_of({integrated("hip:0", 96), discrete("hip:1", 32, 600), host(120)}), "hip:1");
    EXPECT_EQ(main_of({discrete("cuda:0", 24, 900), discrete("hip:0", 32, 600), host(120)}), "cuda:0");
    EXPECT_EQ(main_of({discrete("cuda:0", 8, 900), integrated("hip:0", 62), host(120)}), "hip:0");
    EXPECT_EQ(main_of({discrete("cuda:0", 16, 150), integrated("hip:0", 62), host(120)}), "hip:0");
    EXPECT_EQ(main_of({discrete("cuda:0", 4, 900), discrete("cuda:1", 6, 300), host(120)}), "cuda:1");
}

TEST(DeviceChoice, ACardThatHoldsEverythingBeatsAFasterOne) {
    EXPECT_EQ(main_of({discrete("cuda:0", 32, 1700), discrete("cuda:1", 96, 900), host(120)}), "cuda:1");
}

TEST(DeviceChoice, NoiseInTheRatesDecidesNothing) {
    for (const double rate : {950, 1050}) {
        EXPECT_EQ(main_of({discrete("cuda:0", 23, 1000), discrete("cuda:1", 24, rate), host(120)}), "cuda:1");
        EXPECT_EQ(main_of({discrete("cuda:0", 24, 1000), discrete("cuda:1", 24, rate), host(120)}), "cuda:0");
    }
}

TEST(DeviceChoice, ANamedSecondOwnerIsNotAlsoMain) {
    const Machine two({discrete("cuda:0", 24, 1000), discrete("cuda:1", 24, 500), host(120)});
    EXPECT_EQ(choose_main(two, two_bit_file, "cuda:0"), "cuda:1");
    EXPECT_EQ(choose_main(Machine({discrete("cuda:0", 24, 1000), host(120)}), two_bit_file, "cuda:0"), "cuda:0");
}

using Names = std::vector<std::string>;

Names others_of(std::vector<DescribedDevice> devices) {
    devices.insert(devices.begin(), discrete("cuda:0", 24, 900));
    return choose_others(Machine(devices), "cuda:0", 60 * gib);
}

TEST(DeviceChoice, AnIntegratedGpuOwnsExpertsIfItHasRoomForAllAndSpeed) {
    EXPECT_EQ(others_of({integrated("hip:0", 1), host(120)}), Names{"hip:0"});
    EXPECT_EQ(others_of({integrated("hip:0", 96, true), host(28)}), Names{"hip:0"});
    EXPECT_EQ(others_of({integrated("hip:0", 96), host(60)}), Names{"cpu"});
    EXPECT_EQ(others_of({integrated("hip:0", 62, false, 50), host(120)}), Names{"cpu"});
}

TEST(DeviceChoice, CardsOwnExpertsFromTheFastestUntilAllHaveRoom) {
    EXPECT_EQ(others_of({discrete("cuda:1", 24, 500), discrete("cuda:2", 96, 900), host(120)}), Names{"cuda:2"});
    EXPECT_EQ(others_of({discrete("cuda:1", 16, 500), discrete("cuda:2", 24, 900), host(120)}),
              (Names{"cuda:2", "cuda:1", "cpu"}));
    EXPECT_EQ(others_of({discrete("cuda:1", 24, 20), host(120)}), Names{"cpu"});
}

engine::Engine planned(std::vector<DescribedDevice> devices, engine::Options options = {}) {
    static const engine::ModelFile full("synthetic:full");
    const auto profile = std::make_shared<device::Profile>();
    profile->devices = std::move(devices);
    options.profile = profile;
    options.plans_only = true;
    options.threads = 1;
    return {full, options};
}

TEST(DescribedPlan, PairsCudaWithHipAndHoldsTheColdExpertsOnce) {
    const engine::Plan plan = planned({discrete("cuda:0", 24, 900), integrated("hip:0", 30), host(120)}).plan();
    EXPECT_EQ(plan.device, "cuda:0");
    EXPECT_LE(plan.total_bytes(), 24 * gib);
    ASSERT_TRUE(plan.experts);
    EXPECT_EQ(plan.experts->device, "hip:0");
    EXPECT_EQ(plan.experts->holds, "cold");
    EXPECT_GE(plan.experts->peer_bytes, plan.experts->cold_bytes);
    EXPECT_LT(plan.experts->peer_bytes + plan.experts->host_bytes, plan.experts->cold_bytes + 3 * gib);
    EXPECT_THAT(plan.notes, Contains(HasSubstr("the driver's pool for hip:0 is too small")));
}

TEST(DescribedPlan, GivesEveryColdExpertOneOwnerWithinItsMemory) {
    const engine::Plan plan =
        planned({discrete("cuda:0", 24, 900), discrete("cuda:1", 16, 500), discrete("hip:0", 20, 600), host(120)})
            .plan();
    const std::vector<engine::OwnerPlan>& owners = plan.experts.value().owners;
    ASSERT_EQ(owners.size(), 3U);
    for (const auto& [owner, device, memory] : {std::tuple(0, "hip:0", 20), {1, "cuda:1", 16}}) {
        EXPECT_EQ(owners[owner].device, device);
        EXPECT_LE(owners[owner].device_bytes, memory * gib);
        EXPECT_GT(owners[owner].expert_bytes, (memory - 4) * gib);
    }
    EXPECT_EQ(owners[2].device, "cpu");
    for (size_t layer = 0; layer < plan.experts->hot.size(); ++layer) {
        std::multiset<int> all(plan.experts->hot[layer].begin(), plan.experts->hot[layer].end());
        for (const engine::OwnerPlan& owner : owners)
            all.insert(owner.experts[layer].begin(), owner.experts[layer].end());
        EXPECT_EQ(all.size(), 256U);
        EXPECT_EQ(std::set(all.begin(), all.end()).size(), 256U);
    }
}

TEST(DescribedPlan, HostMemoryCapsTheDiskTier) {
    const engine::Plan plan = planned({discrete("cuda:0", 24, 900), host(120)}, {.host_memory = 20 * gib}).plan();
    const engine::OwnerPlan& owner = plan.experts.value().owners.at(0);
    EXPECT_EQ(owner.holds, "cache");
    EXPECT_NEAR(double(owner.host_bytes), 20.5 * gib, 0.5 * gib);  // the channel comes on top
    EXPECT_THAT(plan.notes, Contains(HasSubstr("read from disk")));
    EXPECT_THAT(refusal([] {
                    planned({discrete("cuda:0", 24, 900), host(120)}, {.host_memory = 1 << 20});
                }),
                HasSubstr("raise --host-memory"));
}

TEST(DescribedPlan, FillsAPoolThatNothingElseCanUse) {
    const engine::Plan plan = planned({integrated("hip:0", 96, true), discrete("hip:1", 32, 600), host(28)}).plan();
    EXPECT_EQ(plan.device, "hip:1");
    EXPECT_EQ(plan.experts.value().holds, "all");
    EXPECT_THAT(plan.notes, Not(Contains(HasSubstr("host memory"))));
}

TEST(DescribedPlan, AnIntegratedGpuAloneOutgrowsItsPool) {
    const engine::Plan plan = planned({integrated("hip:0", 16), host(120)}).plan();
    EXPECT_FALSE(plan.experts);
    EXPECT_GT(plan.total_bytes(), 80 * gib);
    EXPECT_THAT(plan.notes, Contains(HasSubstr("works in host memory")));
}

TEST(DescribedPlan, APoolThatIsDrawnFromHostMemoryIsNotCountedTwice) {
    const engine::Plan halves = planned({integrated("hip:0", 62, true), host(60)}).plan();
    EXPECT_EQ(halves.experts.value().device, "cpu");
    EXPECT_THAT(refusal([] { planned({integrated("hip:0", 62), host(60)}); }), HasSubstr("do not fit in host memory"));
}

TEST(DescribedPlan, WithoutASecondOwnerMainMustHoldEverything) {
    const std::vector both{discrete("cuda:0", 24, 900), integrated("hip:0", 62), host(120)};
    EXPECT_EQ(planned(both, {.expert_device = "none"}).plan().device, "hip:0");
    EXPECT_THAT(refusal([&] { planned(both, {.device = "cuda:1"}); }), HasSubstr("describes no device cuda:1"));
}

TEST(DescribedPlan, CannotBeLoaded) {
    EXPECT_THAT(refusal([] {
                    planned({discrete("cuda:0", 140, 4000), host(120)}).load();
                }),
                HasSubstr("only described"));
}

}  // namespace
}  // namespace tandem::test
