// The self-test of the operations as DeepSeek V4.1 uses them.
#include "ops/deepseek/cases/cases.h"

namespace tandem::selftest {

namespace {

AttendShape in_v41(AttendShape shape) {
    shape.version = Version::V41;
    return shape;
}

void test_rounded_attend(Conformance& test, const AttendShape& shape) {
    test.in_any_batch(attend_case(in_v41(shape)), rounded_attend_tolerance(!test.device.is_host()));
}

constexpr Subject v41_subjects[] = {
    {"merge_streams, weigh_streams, add_engram",
     [](Conformance& test) {
         test.in_any_batch(merge_case({40, 5120, 6}), float_noise);
         test.like_reference(merge_case({.rows = 2, .width = 512, .first = true}), float_noise);
         test.like_reference(merge_case({.rows = 3, .width = 512, .dense = false}), float_noise);
         test.like_reference(merge_case({.rows = 5, .width = 768, .routes = 3, .for_drafter = true}), float_noise);
         test.in_any_batch(weigh_case({40, 5120}), float_noise);
         test.in_any_batch(engram_case(12, 5120), float_noise);
     }},
    {"pool_rows, store_index_keys",
     [](Conformance& test) {
         test.in_any_batch(store_case({0, {{5, 8}, {1048570, 1048576}}, Version::V41}), key_tolerance);
         for (const int ratio : {1, 2}) test.in_any_batch(pool_case(ratio, {{249, 270}, {0, 5}}), key_tolerance);
     }},
    {"select_keys of V4.1",
     [](Conformance& test) {
         for (const SelectShape& shape : std::vector<SelectShape>{
                  {.heads = 8, .top_k = 8, .step = {{0, 48}}, .ratio = 2},
                  {.heads = 8, .top_k = 9, .step = {{0, 48}}, .ratio = 1, .candidate_blocks = 2},
                  {.heads = 32, .top_k = 512, .step = {{2500, 2510}, {90, 92}}, .ratio = 1, .candidate_blocks = 100},
                  {.heads = 8,
                  .top_k = 64,
                  .step = {{3000, 3010}},
                  .distinct_keys = 3,
                  .ratio = 1,
                  .candidate_blocks = 20},
                  {.heads = 8, .top_k = 512, .step = {{40000, 40002}}, .ratio = 1, .candidate_blocks = 2048}})
             test.in_any_batch(select_case(shape), {0});
     }},
    {"attend of V4.1",
     [](Conformance& test) {
         test_rounded_attend(test, {8, 32, 0, {{0, 45}}});
         test_rounded_attend(test, {20, 20, 2, {{2, 6}, {130, 137}}});
         test_rounded_attend(test, {64, 128, 1, {{1500, 1540}}, 512});
         const AttendShape drafter{.heads = 64, .window = 128, .ratio = 0, .step = {{300, 305}}, .sees_run = true};
         test.like_reference(attend_case(in_v41(drafter)), rounded_attend_tolerance(true));
     }},
};

void v41_short_form(Conformance& test, std::span<const TensorType> /*types*/) {
    test.like_reference(merge_case({2, 256, 2}), float_noise);
    test.like_reference(weigh_case({2, 256}), float_noise);
    test.like_reference(engram_case(2, 256), float_noise);
    test.like_reference(store_case({0, {{6, 9}}, Version::V41}), key_tolerance);
    test.like_reference(pool_case(2, {{5, 9}}), key_tolerance);
    test.like_reference(select_case({.heads = 8, .top_k = 8, .step = {{100, 102}}, .ratio = 1, .candidate_blocks = 4}),
                        {0});
    test_rounded_attend(test, {8, 32, 2, {{70, 87}}});
}

void v41_probe(Probe& probe, std::span<const TensorType> /*types*/) {
    const ops::deepseek::Limits& model = *probe.limits.deepseek;
    // This many rows are enough for the kernels of prefill.
    const auto ending_at = [](int end) { return Step{{end - 2 * few_rows - 1, end}}; };
    const Step last = ending_at(Probe::max_context);
    const int width = std::min(probe.limits.width, 1024), ratio = model.index_ratio;
    probe.add(merge_case({40, width, 1}));
    probe.add(weigh_case({40, width}));
    probe.add(store_case({0, last, Version::V41}));
    probe.add(pool_case(2, last));
    probe.add(select_case({.heads = model.index_heads,
                           .top_k = model.index_top_k,
                           .step = last,
                           .ratio = ratio,
                           .candidate_blocks = model.index_top_k / 4 + 2}));
    const int selecting = std::min(ratio * model.index_top_k + 256, Probe::max_context);
    probe.add(attend_case(in_v41({model.heads, model.window, ratio, ending_at(selecting), model.index_top_k})));
}

}  // namespace

constinit const Suite deepseek_v41_suite{v41_subjects, v41_short_form, v41_probe};

}  // namespace tandem::selftest
