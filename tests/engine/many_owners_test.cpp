// Three and four owners give one owner's bytes, also after some of them are lost.
#include <gmock/gmock.h>

#include "base/error.h"
#include "engine/altered_cpu.h"
#include "engine/owner_shapes.h"
#include "ops/core/operations.h"

namespace tandem::test::owners {
namespace {

using experts::Holds;
using experts::Share;

// With CUDA, all but the last of the other owners share main's card.
class ManyOwners : public DeviceTest {
protected:
    static Outcome expected(const models::SyntheticOptions& model) {
        return Rig(model, ops::open_device(device(), 1), capacity).decoded(random_tokens(length));
    }
    static std::vector<Share> shares(int count) {
        std::vector<Share> shares;
        for (int index = 0; index < count; ++index)
            shares.push_back({.name = fmt::format("owner {}", index),
                              .backend = ops::open_device(index + 1 < count ? device() : "cpu", 1)});
        return shares;
    }
    static Outcome run(Rig& rig) { return in_every_way(rig, random_tokens(length), row_stride); }
};

TEST_P(ManyOwners, GiveTheSameBytesWhileExpertsMove) {
    for (const auto& model : {many_experts, many_granite_experts}) {
        const Outcome want = expected(model);
        for (const int others : {2, 3}) {
            Split split = restless_split(Holds::Cold, 36);
            split.fetch_quota = fetching_one_in(3);
            Rig rig(model, ops::open_device(device(), 1), capacity, other_owners(shares(others), split));
            for (int pass = 0; pass < 2; ++pass)
                EXPECT_TRUE(rig.identical(run(rig), want)) << model.preset << ", " << others << " others";
            EXPECT_GT(rig.owners().swaps(), 0U);
            for (const OwnerReport& owner : rig.owners().reports()) EXPECT_GT(owner.routes, 0U) << owner.device;
            for (const std::vector<uint8_t>& row : rig.owners().owner_table())
                EXPECT_EQ(std::ranges::count(row, 0), 12);
        }
    }
}

// Fails in its run of experts with that number, counted from now.
std::shared_ptr<AlteredCpu> dying_cpu(const std::shared_ptr<std::atomic<int>>& runs_left) {
    auto cpu = std::make_shared<AlteredCpu>();
    cpu->after_operation = [runs_left](const ops::AnyOperation& op) {
        if (op.name == ops::RunExperts::name && --*runs_left == 0) fail("the device fell off the bus");
    };
    return cpu;
}

Share small_disk_tier(uint64_t /*bytes*/) {
    return {.name = "disk", .backend = ops::open_device("cpu", 1), .holds = Holds::Cache, .cache_bytes = 4 << 20};
}

// An owner's first four runs are prefill, and the next ones decode.
TEST_P(ManyOwners, TheDiskTierStandsInForThoseThatDie) {
    const Outcome want = expected(many_experts);
    for (const auto& [first, second] : {std::pair(2, 7), {6, 6}}) {
        const std::array left{std::make_shared<std::atomic<int>>(-1), std::make_shared<std::atomic<int>>(-1)};
        std::vector<Share> three = shares(3);
        three[1].backend = dying_cpu(left[0]);
        three[2].backend = dying_cpu(left[1]);
        Split split = restless_split();
        split.fetch_quota.emplace();
        models::OtherOwners others = other_owners(three, split);
        others.assignment.standby = small_disk_tier;
        std::vector<std::string> log;
        others.assignment.log = [&](std::string_view line) { log.emplace_back(line); };
        Rig rig(many_experts, ops::open_device(device(), 1), capacity, others);
        *left[0] = first;
        *left[1] = second;
        EXPECT_TRUE(rig.identical(run(rig), want)) << first << ", " << second;
        EXPECT_THAT(
            log, testing::UnorderedElementsAre("owner 1 is lost: the device fell off the bus; its experts go to disk",
                                               "owner 2 is lost: the device fell off the bus; its experts go to disk"));
        for (const std::vector<uint8_t>& row : rig.owners().owner_table())
            EXPECT_THAT(row, testing::Each(testing::AnyOf(0, 1, 4)));
    }
}

TEST_P(ManyOwners, AnOwnerWithEveryExpertStandsInForOneThatStalls) {
    const auto stalled = std::make_shared<AlteredCpu>();
    const auto released = std::make_shared<std::atomic<bool>>(false);
    {
        Split split = split_of(first_of_each_layer(4));
        split.timeout = std::chrono::seconds(2);
        const std::vector<Share> two{{.name = "stalled", .backend = stalled},
                                     {.name = "whole", .backend = ops::open_device("cpu", 1), .holds = Holds::All}};
        Rig rig(many_experts, ops::open_device(device(), 1), capacity, other_owners(two, split));
        stalled->after_operation = [released](const ops::AnyOperation& op) {
            if (op.name == ops::Await::name) released->wait(false);
        };
        EXPECT_TRUE(rig.identical(run(rig), expected(many_experts)));
        EXPECT_EQ(rig.owners().reports().size(), 2U);
        EXPECT_TRUE(rig.owners().reports()[0].lost);
    }
    *released = true;
    released->notify_all();
    while (stalled.use_count() > 1) std::this_thread::yield();
}

ON_EACH_DEVICE(ManyOwners);

}  // namespace
}  // namespace tandem::test::owners
