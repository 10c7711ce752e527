// The self-test of DeepSeek's operations.
#include "ops/deepseek/cases/cases.h"

namespace tandem::selftest {

namespace {

void test_attend(Conformance& test, const AttendShape& shape) {
    test.in_any_batch(attend_case(shape), attend_tolerance(!test.device.is_host()));
}

constexpr Subject deepseek_subjects[] = {
    {"mix_streams",
     [](Conformance& test) {
         test.in_any_batch(mix_case({40, 4096, 6}), float_noise);
         test.like_reference(mix_case({.rows = 2, .width = 4096, .first = true}), float_noise);
         test.like_reference(mix_case({.rows = 5, .width = 768, .routes = 6, .outputs = 4}), float_noise);
         test.like_reference(mix_case({.rows = 5, .width = 768, .routes = 6, .for_drafter = true}), float_noise);
     }},
    {"store_keys, append_kv",
     [](Conformance& test) {
         for (const StoreShape& shape : std::vector<StoreShape>{
                  {0, {{5, 8}, {1048570, 1048576}}}, {4, {{250, 290}, {2, 13}}}, {128, {{120, 260}}}})
             test.in_any_batch(store_case(shape), key_tolerance);
     }},
    {"select_keys",
     [](Conformance& test) {
         for (const SelectShape& shape :
              std::vector<SelectShape>{{8, 8, {{0, 48}}},
                                       {64, 512, {{5000, 5010}, {90, 92}}},
                                       {.heads = 8, .top_k = 512, .step = {{6000, 6010}}, .distinct_keys = 3},
                                       {8, 512, {{100000, 100002}}}})
             test.in_any_batch(select_case(shape), {0});
     }},
    {"attend",
     [](Conformance& test) {
         test_attend(test, {8, 32, 0, {{0, 45}}});
         test_attend(test, {20, 20, 4, {{2, 6}, {130, 137}}});
         test_attend(test, {64, 128, 4, {{3000, 3017}}, 512});
         test_attend(test, {64, 128, 128, {{349, 388}}});
         const AttendShape drafter{.heads = 64, .window = 128, .ratio = 0, .step = {{300, 305}}, .sees_run = true};
         test.like_reference(attend_case(drafter), attend_tolerance(true));
     }},
    {"snapshot_kv",
     [](Conformance& test) {
         test.like_reference(snapshot_case({{0, 40}, {300, 330}}, {2, 39, 41, 68}), {0});
     }},
    {"accept",
     [](Conformance& test) {
         test.like_reference(accept_case({1, 3, 6}), {0});
     }},
};

void deepseek_short_form(Conformance& test, std::span<const TensorType> /*types*/) {
    test.like_reference(mix_case({2, 256, 2}), float_noise);
    test.like_reference(store_case({4, {{6, 9}}}), key_tolerance);
    test.like_reference(select_case({8, 8, {{200, 202}}}), {0});
    test_attend(test, {8, 32, 4, {{150, 167}}});
}

void deepseek_probe(Probe& probe, std::span<const TensorType> /*types*/) {
    const ops::deepseek::Limits& model = *probe.limits.deepseek;
    // This many rows are enough for the kernels of prefill.
    const auto ending_at = [](int end) { return Step{{end - 2 * few_rows - 1, end}}; };
    const Step last = ending_at(Probe::max_context);
    probe.add(mix_case({40, std::min(probe.limits.width, 1024), 1}));
    for (const int ratio : {4, 128}) probe.add(store_case({ratio, last}));
    probe.add(select_case({model.index_heads, model.index_top_k, last}));
    const int selecting = std::min(4 * model.index_top_k + 256, Probe::max_context);
    probe.add(attend_case({model.heads, model.window, 4, ending_at(selecting), model.index_top_k}));
    probe.add(attend_case({model.heads, model.window, 128, last}));
}

}  // namespace

constinit const Suite deepseek_suite{deepseek_subjects, deepseek_short_form, deepseek_probe};

}  // namespace tandem::selftest
