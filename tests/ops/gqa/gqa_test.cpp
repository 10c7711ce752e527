// Grouped-query attention and its KV append.
#include <gmock/gmock.h>

#include "ops/gqa/cases/cases.h"
#include "ops/gqa/gpu/splits.h"
#include "ops/gqa/operations.h"
#include "ops/harness/operation.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

TEST_P(Operation, GqaAppendMatchesTheReference) {
    for (const Case& test : {gqa_append_case(8, 64, {{0, 1}}), gqa_append_case(1, 64, {{120, 140}, {0, 3}}),
                             gqa_append_case(5, 128, {{255, 258}}), gqa_append_case(2, 128, {{131069, 131072}})})
        expect_like_reference(test, gqa_append_tolerance);
    expect_batching_changes_nothing(gqa_append_case(3, 64, {{70, 73}, {0, 140}}));
}

TEST_P(Operation, GqaAttendMatchesTheReference) {
    for (const GqaShape& shape : std::vector<GqaShape>{
             {16, 8, 64, {{0, 1}}},
             {16, 8, 64, {{62, 66}, {510, 513}, {7, 8}}},  // across the ends of a tile and of a page
             {24, 8, 64, {{250, 262}}},
             {8, 2, 128, {{2040, 2050}}},
             {4, 2, 64, {{0, 150}}},
             {6, 2, 128, {{100, 103}, {61, 190}, {0, 1}, {300, 330}}},
             {.heads = 8, .kv_heads = 1, .head_width = 64, .step = {{700, 702}, {3, 5}}, .context = 131072},
             {.heads = 4, .kv_heads = 1, .head_width = 64, .step = {{1000, 1008}}, .spread = 40},  // e^score overflows
             {.heads = 2, .kv_heads = 1, .head_width = 128, .step = {{400, 530}}, .spread = 40},
             {.heads = 4, .kv_heads = 2, .head_width = 64, .step = {{90, 92}}, .spread = 0},
         })
        expect_like_reference(gqa_attend_case(shape), shape.tolerance(on_gpu()));
    expect_each_form_stands_alone(gqa_attend_case({12, 4, 64, {{50, 53}}}));
    expect_each_form_stands_alone(gqa_attend_case({4, 2, 64, {{0, 130}}}));
}

TEST_P(Operation, GqaAttendWaitsForTheAppendInAGraph) {
    for (const int head_width : {64, 128}) {
        const GqaShape shape{4, 2, head_width, {{2046, 2050}, {640, 641}, {0, 2}, {703, 704}}, 131072, 2, true};
        // The devices' appended keys can differ by a binary16 step, so the CPU gets the GPU's tolerance too.
        expect_like_reference(gqa_attend_case(shape), shape.tolerance(true));
        device().prepare(test_limits);
    }
}

TEST_P(Operation, GqaAttendTakesEveryGroupSize) {
    for (int group = 1; group <= 16; ++group) {
        for (const GqaShape& shape :
             {GqaShape{4 * group, 4, 64, {{60, 69}}}, GqaShape{2 * group, 2, 128, {{5, is_quick() ? 140 : 10}}}})
            expect_like_reference(gqa_attend_case(shape), shape.tolerance(on_gpu()));
    }
}

TEST_P(Operation, GqaAttendReachesTheLastPosition) {
    for (const GqaShape& shape : {GqaShape{4, 1, 64, {{131071, 131072}}}, GqaShape{2, 1, 128, {{131070, 131072}}}}) {
        // Most of these pages are one page, whose roundings in a running sum all go the same way.
        Tolerance tolerance = shape.tolerance(on_gpu());
        tolerance.relative += 16384 * 0x1p-24;
        expect_like_reference(gqa_attend_case(shape), tolerance);
    }
}

TEST_P(Operation, GqaAttendIgnoresBatching) {
    expect_batching_changes_nothing(gqa_attend_case({4, 2, 64, {{70, 73}, {0, 297}}}));
    expect_batching_changes_nothing(gqa_attend_case({6, 2, 128, {{500, 501}, {63, 65}, {250, 390}}}));
    if (!is_quick()) return;
    expect_batching_changes_nothing(gqa_attend_case({24, 8, 64, {{1000, 1001}, {5, 6}, {1900, 2100}, {0, 40}}}));
    expect_batching_changes_nothing(gqa_attend_case({16, 1, 128, {{600, 740}}, 131072}));
    expect_batching_changes_nothing(gqa_attend_case({4, 4, 64, {{100, 390}}, 0, 40}));
    expect_batching_changes_nothing(
        gqa_attend_case({4, 1, 64, {{on_gpu() ? 130940 : 9940, on_gpu() ? 131072 : 10072}}}));
}

TEST_P(Operation, GqaRefusesBadShapesByName) {
    using ops::gqa::KvCache;
    const ops::FloatRows rows{nullptr, 8192};
    const KvCache good{0, 2, 64, 128};
    const auto append = [&](const KvCache& cache, ops::FloatRows values) {
        return refusal([&] { device().run(ops::gqa::AppendKv{{}, rows, values, nullptr, cache}); });
    };
    const auto attend = [&](int heads, const KvCache& cache, int width, ops::FloatRows queries) {
        ops::gqa::Attend op{{}, queries, heads, nullptr, 1, cache, {}};
        op.out.width = width;
        return refusal([&] { device().run(op); });
    };
    EXPECT_THAT(append({0, 2, 96, 192}, rows), testing::HasSubstr("gqa append_kv: a head width of 96"));
    EXPECT_THAT(append({0, 0, 64, 128}, rows), testing::HasSubstr("gqa append_kv: a cache of 0 heads"));
    EXPECT_THAT(append({0, 2, 64, 256}, rows), testing::HasSubstr("gqa append_kv: cache entries of 256 bytes"));
    EXPECT_THAT(append({8, 2, 64, 128}, rows), testing::HasSubstr("gqa append_kv: a page offset of 8"));
    EXPECT_THAT(append(good, {nullptr, 64}), testing::HasSubstr("gqa append_kv: a row stride of 64"));
    EXPECT_THAT(attend(4, {0, 2, 256, 512}, 1024, rows), testing::HasSubstr("gqa attend: a head width of 256"));
    EXPECT_THAT(attend(4, {0, 3, 64, 128}, 256, rows),
                testing::HasSubstr("gqa attend: 4 heads cannot share 3 KV heads"));
    EXPECT_THAT(attend(36, good, 2304, rows), testing::HasSubstr("gqa attend: a group size of 18"));
    EXPECT_THAT(attend(6, good, 384, rows), testing::HasSubstr("gqa attend: a width of 384"));
    EXPECT_THAT(attend(4, good, 512, rows), testing::HasSubstr("gqa attend: 4 heads of 64 do not fill"));
    EXPECT_THAT(attend(4, good, 256, {nullptr, 258}), testing::HasSubstr("gqa attend: a row stride of 258"));

    ops::Limits limits = test_limits;
    limits.gqa = {16, 8, 80};
    EXPECT_THAT(refusal([&] { return device().scratch_bytes(limits); }),
                testing::HasSubstr("gqa attend: a head width of 80"));
}

TEST(GqaSplits, EachPositionIsInTheLastOfItsSplits) {
    using namespace ops::gqa::gpu;
    for (int tile = 0; tile < (1 << 20) / tile_keys; ++tile) {
        const int splits = split_count(tile * tile_keys);
        ASSERT_EQ(split_count((tile + 1) * tile_keys - 1), splits);
        ASSERT_LE(first_tile_of(splits - 1), tile);
        ASSERT_GT(first_tile_of(splits), tile);
    }
}

}  // namespace
}  // namespace tandem::test
