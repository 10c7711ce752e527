// Tests of select_keys and attend.
#include "ops/deepseek/operations.h"
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

TEST_P(Operation, SelectKeysMatchesTheReference) {
    for (const SelectShape& shape : std::vector<SelectShape>{
             {8, 8, {{200, 201}}},
             {8, 8, {{0, 48}}},  // from no key at all, past top-k
             {16, 5, {{126, 130}, {700, 704}}},
             {20, 33, {{509, 520}}},
             {64, 512, {{2048, 2056}}},
             {64, 512, {{5000, 5001}, {90, 92}}},
             {.heads = 8, .top_k = 512, .step = {{2500, 2502}, {9, 12}}, .context = test_limits.context},
             {.heads = 16, .top_k = 100, .step = {{1500, 1504}}, .distinct_keys = 7},
             {.heads = 8, .top_k = 512, .step = {{6000, 6010}}, .distinct_keys = 3},
             {.heads = 8, .top_k = 40, .step = {{600, 603}}, .weight_scale = 0},  // zeros of both signs
         })
        expect_like_reference(select_case(shape), {0});
}

TEST_P(Operation, SelectKeysReachesTheLastPosition) {
    expect_like_reference(select_case({8, 512, {{1048575, 1048576}}}), {0});
}

TEST_P(Operation, SelectKeysIgnoresBatching) {
    expect_batching_changes_nothing(select_case({8, 16, {{400, 403}, {10, 307}}}));
    expect_batching_changes_nothing(select_case({64, 512, {{2400, is_quick() ? 2700 : 2410}}}));
    expect_batching_changes_nothing(select_case({.heads = 20, .top_k = 30, .step = {{500, 520}}, .distinct_keys = 9}));
    if (is_quick()) expect_batching_changes_nothing(select_case({8, 512, {{70000, 70003}, {1048560, 1048576}}}));
}

TEST_P(Operation, AttendMatchesTheReference) {
    const Tolerance tolerance = attend_tolerance(on_gpu());
    for (const AttendShape& shape : std::vector<AttendShape>{
             {8, 32, 0, {{0, 1}}},
             {8, 32, 0, {{0, 45}}},  // a run longer than its ring
             {8, 128, 0, {{62, 66}, {268, 272}}},
             {20, 20, 4, {{2, 6}, {130, 133}}},
             {8, 32, 4, {{24, 44}}, 8},  // from fewer rows than top-k to more
             {8, 32, 128, {{125, 130}, {380, 386}}},
             {64, 128, 0, {{300, 301}}},
             {.heads = 8, .window = 32, .ratio = 0, .step = {{3, 8}}, .sees_run = true},
             {.heads = 64, .window = 128, .ratio = 0, .step = {{300, 305}}, .sees_run = true},
             {64, 128, 4, {{1000, 1001}, {20, 22}}},
             {64, 128, 4, {{3000, 3002}}, 512},
             {64, 128, 128, {{379, 388}}},
             {.heads = 8, .window = 128, .ratio = 128, .step = {{700, 702}}, .context = test_limits.context},
             {8, 128, 4, {{1048573, 1048576}, {40, 42}}, 512},
         })
        expect_like_reference(attend_case(shape), tolerance);
    // Most of these 8,192 compressed rows are one key, whose roundings in a running sum all go the same way.
    expect_like_reference(attend_case({8, 128, 128, {{1048574, 1048576}}}),
                          {tolerance.relative + 8192 * 0x1p-24, head_width});
    expect_each_form_stands_alone(attend_case({8, 32, 4, {{50, 53}}}));
    expect_each_form_stands_alone(attend_case({8, 32, 4, {{50, 60}}}));
}

TEST_P(Operation, AttendIgnoresBatching) {
    expect_batching_changes_nothing(attend_case({8, 16, 4, {{70, 73}, {0, 297}}, 8}));
    expect_batching_changes_nothing(attend_case({64, 128, 4, {{600, is_quick() ? 900 : 603}}, 70}));
    expect_batching_changes_nothing(attend_case({8, 128, 128, {{1000, 1003}, {250, is_quick() ? 400 : 260}}}));
    if (is_quick()) {
        expect_batching_changes_nothing(attend_case({64, 128, 4, {{2040, 2060}}, 512}));
        expect_batching_changes_nothing(attend_case({64, 128, 4, {{0, 130}}}));
        expect_batching_changes_nothing(attend_case({8, 128, 128, {{1048560, 1048576}}}));
    }
}

}  // namespace
}  // namespace tandem::test
