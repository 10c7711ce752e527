// Who computes an expert never shows in the logits or in the state.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "engine/owner_shapes.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test::owners {
namespace {

using experts::Holds;
using experts::HotSets;

HotSets at_random(std::mt19937_64& random) {
    HotSets hot = first_of_each_layer(expert_count);
    for (std::vector<int>& of_layer : hot) {
        std::ranges::shuffle(of_layer, random);
        of_layer.resize(random() % (expert_count + 1));
    }
    return hot;
}

uint64_t hot_routes(const OwnerActivity& activity) { return activity.main_routes - activity.borrowed_routes; }

using Devices = std::pair<const char*, const char*>;

class TwoOwners : public testing::TestWithParam<Devices> {
protected:
    void SetUp() override {
        if (const std::string reason = why_absent(GetParam().first); !reason.empty()) GTEST_SKIP() << reason;
    }
    static Rig alone(const models::SyntheticOptions& model, const models::Capacity& sizes) {
        return {model, ops::open_device(GetParam().first), sizes};
    }
    static Rig together(const models::SyntheticOptions& model, const models::Capacity& sizes, const Split& split) {
        return {model, ops::open_device(GetParam().first, 2, {0, 2}), sizes,
                second_owner(ops::open_device(GetParam().second, 4, {1, 2}), split)};
    }
    static bool streams() { return GetParam().second == std::string("cpu"); }

    const Tokens tokens = random_tokens(length);
};
using LongTwoOwners = TwoOwners;
using LargeTwoOwners = TwoOwners;

TEST_P(TwoOwners, AnyNumberOfHotExperts) {
    const Outcome want = alone(many_experts, capacity).decoded(tokens);
    for (const int hot : {0, 1, 36, expert_count}) {
        Rig rig = together(many_experts, capacity, split_of(first_of_each_layer(hot)));
        EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want)) << hot << " hot";
        const OwnerActivity& decode = rig.owners().decode_activity();
        EXPECT_EQ(decode.routes, decoded_rows * 6U * layer_count);
        EXPECT_EQ(hot_routes(decode) == 0, hot == 0);
        EXPECT_EQ(hot_routes(decode) == decode.routes, hot == expert_count);
        EXPECT_EQ(rig.owners().swaps(), 0U);
    }
}

TEST_P(TwoOwners, GraniteWithEightRoutesAndNoSharedExpert) {
    const models::SyntheticOptions& model = many_granite_experts;
    const Outcome want = alone(model, capacity).decoded(tokens);
    for (const int hot : {0, 12}) {
        Rig rig = together(model, capacity, split_of(first_of_each_layer(hot), true));
        EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want)) << hot << " hot";
        const OwnerActivity& decode = rig.owners().decode_activity();
        EXPECT_EQ(decode.routes, decoded_rows * 8U * layer_count);
        EXPECT_LT(decode.main_routes, decode.routes);
    }
}

TEST_P(TwoOwners, GraniteWhileExpertsAreFetchedAndSwapped) {
    const models::SyntheticOptions& model = many_granite_experts;
    const Outcome want = alone(model, capacity).decoded(tokens);
    Split split = restless_split(Holds::Cold, 36);
    split.fetch_quota = fetching_one_in(3);
    Rig rig = together(model, capacity, split);
    for (int pass = 0; pass < 2; ++pass)
        EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want)) << "pass " << pass;
    EXPECT_EQ(rig.owners().decode_activity().borrowed_routes > 0, streams());
    EXPECT_GT(rig.owners().swaps(), 0U);
}

TEST_P(LongTwoOwners, RandomPlacements) {
    std::mt19937_64 random(7);
    for (const auto experts : {models::SyntheticExperts::Q2, models::SyntheticExperts::Q4}) {
        models::SyntheticOptions model = many_experts;
        model.experts = experts;
        const Outcome want = alone(model, capacity).decoded(tokens);
        for (const Holds holds : {Holds::Cold, Holds::All, Holds::Cold}) {
            Rig rig =
                together(model, capacity, split_of(at_random(random), false, holds, int(random() % expert_count)));
            EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want)) << "the peer holds " << int(holds);
        }
    }
}

TEST_P(TwoOwners, WhileExpertsAreSwapped) {
    const Outcome want = alone(many_experts, capacity).decoded(tokens);
    for (const Holds holds : {Holds::Cold, Holds::All}) {
        Split split = restless_split(holds, 3);
        Rig rig = together(many_experts, capacity, split);
        // The later passes read experts that have moved in each direction.
        for (int pass = 0; pass < 2 || (pass < 20 && rig.owners().swaps() < wanted_swaps); ++pass)
            EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want))
                << "pass " << pass << ", holds " << int(holds);
        EXPECT_GE(rig.owners().swaps(), wanted_swaps);
        for (const std::vector<int>& hot : rig.owners().hot_sets()) EXPECT_EQ(hot.size(), 12U);
    }
}

TEST_P(TwoOwners, WhileMainFetchesColdExperts) {
    const Outcome want = alone(many_experts, capacity).decoded(tokens);
    for (const int one_in : {1, 3}) {
        Split split = restless_split(Holds::Cold, 36);
        split.fetch_quota = fetching_one_in(one_in);
        Rig rig = together(many_experts, capacity, split);
        for (int pass = 0; pass < 2; ++pass)
            EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want))
                << "one in " << one_in << ", pass " << pass;
        const OwnerActivity& decode = rig.owners().decode_activity();
        EXPECT_EQ(decode.borrowed_routes > 0, streams());
        EXPECT_GT(hot_routes(decode), 0U);
        EXPECT_GT(rig.owners().swaps(), 0U);
    }
}

TEST_P(TwoOwners, WhileMainOnlyPrefetchesPredictedExperts) {
    uint64_t misses = 0;
    for (const models::SyntheticOptions& model : {many_experts, many_granite_experts}) {
        const Outcome want = alone(model, capacity).decoded(tokens);
        // Two transit slots leave one for fetching, which the prefetch takes.
        Split split = split_of(first_of_each_layer(12), false, Holds::Cold, 2);
        split.fetch_quota.emplace();
        Rig rig = together(model, capacity, split);
        EXPECT_TRUE(rig.identical(rig.decoded(tokens), want));
        const OwnerActivity decode = rig.owners().decode_activity();
        EXPECT_LE(decode.prefetched_experts, tokens.size() * (layer_count - 1));
        EXPECT_GE(decode.borrowed_routes, decode.prefetch_hits);
        EXPECT_EQ(decode.prefetch_hits > 0, streams());
        misses += decode.prefetched_experts - decode.prefetch_hits;
        EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want));
    }
    // Only Granite can miss, because V4's first layers route by token id.
    EXPECT_EQ(misses > 0, streams());
}

TEST_P(TwoOwners, IdleTransitSlotsCacheColdExperts) {
    const Outcome want = alone(many_experts, capacity).decoded(tokens);
    // With no hot experts nothing can be swapped, so whatever main computes in decode comes from the cache.
    Rig rig = together(many_experts, capacity, split_of(first_of_each_layer(0), true, Holds::Cold, 36));
    for (int pass = 0; pass < 2; ++pass) {
        EXPECT_TRUE(rig.identical(rig.decoded(tokens), want)) << "pass " << pass;
        EXPECT_TRUE(rig.identical(in_every_way(rig, tokens, row_stride), want)) << "pass " << pass;
    }
    EXPECT_EQ(hot_routes(rig.owners().decode_activity()) > 0, streams());
    for (const std::vector<int>& hot : rig.owners().hot_sets()) EXPECT_THAT(hot, testing::IsEmpty());
}

TEST_P(LongTwoOwners, AdaptivePlacementStartsFromThePromptsRoutes) {
    const Tokens prompt = random_tokens(400);
    const models::Capacity sizes{.context = 400, .chunk = 300};
    const auto hot_share = [&](bool adaptive) {
        Rig rig = together(many_experts, sizes, split_of(first_of_each_layer(8), adaptive));
        Track track = rig.start();
        rig.prefill({&track}, {next_tokens(track, prompt, 300)});
        while (track.sequence->length() < 400) rig.decode({&track}, {next_tokens(track, prompt, 1)});
        return double(hot_routes(rig.owners().decode_activity())) / double(rig.owners().decode_activity().routes);
    };
    EXPECT_GT(hot_share(true), hot_share(false) + 0.1);
}

TEST_P(LongTwoOwners, EachPrefillModeCrossesTheLinkOnceForAllBatches) {
    const Tokens prompt = random_tokens(700);
    for (const auto mode : {PrefillMode::Exact, PrefillMode::Sparse, PrefillMode::Dense}) {
        const Outcome want =
            alone(many_experts, {.context = 700, .chunk = 300, .prefill = mode}).prefilled(prompt, 300);
        Rig rig = together(many_experts, {.context = 700, .chunk = 300, .prefill = mode, .batches = 3},
                           split_of(first_of_each_layer(8), false, Holds::Cold, 30));
        EXPECT_TRUE(rig.identical(rig.prefilled(prompt, 700), want)) << "mode " << int(mode);
        const experts::Owners& owners = rig.owners();
        EXPECT_LT(owners.prefill_activity().main_routes, owners.prefill_activity().routes);
        EXPECT_EQ(owners.streamed_bytes() > 0, streams());
        EXPECT_LE(owners.streamed_bytes(), 30 * layer_count * owners.workload().largest_expert());
    }
}

TEST_P(LargeTwoOwners, AtTheRealWidths) {
    const models::SyntheticOptions wide{.preset = "slice", .layers = layer_count, .expert_count = expert_count};
    const Tokens ids = random_tokens(length, 2, 1024);
    const Outcome want = alone(wide, capacity).decoded(ids);
    Split split = restless_split();
    split.fetch_quota = fetching_one_in(3);
    Rig rig = together(wide, capacity, split);
    for (int pass = 0; pass < 3; ++pass)
        EXPECT_TRUE(rig.identical(in_every_way(rig, ids, row_stride), want)) << "pass " << pass;
    EXPECT_GT(rig.owners().swaps(), 0U);
}

const auto pairs = testing::Values(Devices("cpu", "cpu"), Devices("cuda", "cpu"), Devices("cuda", "cuda"));
const auto by_devices = [](const auto& test) {
    return device_label(test.param.first) + device_label(test.param.second);
};
INSTANTIATE_TEST_SUITE_P(, TwoOwners, pairs, by_devices);
INSTANTIATE_TEST_SUITE_P(, LongTwoOwners, pairs, by_devices);
INSTANTIATE_TEST_SUITE_P(, LargeTwoOwners, pairs, by_devices);

}  // namespace
}  // namespace tandem::test::owners
