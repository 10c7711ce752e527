// The self-test of grouped-query attention.
#include <numeric>

#include "ops/gqa/cases/cases.h"

namespace tandem::selftest {

namespace {

// A GPU does not give so many rows to split-KV attention.
constexpr int flash_rows = 130;

void test_gqa_attend(Conformance& test, const GqaShape& shape) {
    test.in_any_batch(gqa_attend_case(shape), shape.tolerance(!test.device.is_host()));
}

constexpr Subject gqa_subjects[] = {
    {"gqa append_kv, attend",
     [](Conformance& test) {
         test.in_any_batch(gqa_append_case(8, 64, {{120, 140}, {0, 3}}), gqa_append_tolerance);
         test.in_any_batch(gqa_append_case(2, 128, {{131069, 131072}}), gqa_append_tolerance);
         test_gqa_attend(test, {16, 8, 64, {{60, 66}, {0, flash_rows}}});
         test_gqa_attend(test, {12, 4, 64, {{700, 700 + flash_rows}}});
         test_gqa_attend(test, {8, 1, 128, {{250, 253}, {300, 300 + flash_rows}}});
         test_gqa_attend(test, {4, 1, 128, {{12000, 12003}}});
     }},
};

void gqa_short_form(Conformance& test, std::span<const TensorType> /*types*/) {
    test.like_reference(gqa_append_case(2, 64, {{6, 9}}), gqa_append_tolerance);
    test_gqa_attend(test, {4, 2, 64, {{60, 60 + flash_rows}}});
}

// Seeding a long history is the cost, so this takes the fewest KV heads whose queries fill whole segments.
void gqa_probe(Probe& probe, std::span<const TensorType> /*types*/) {
    const ops::gqa::Limits& model = *probe.limits.gqa;
    const int group = model.heads / model.kv_heads;
    const int kv_heads = ops::segment_width / std::gcd(group * model.head_width, ops::segment_width);
    const Step last{{Probe::max_context - 2, Probe::max_context}};
    probe.add(gqa_append_case(kv_heads, model.head_width, last));
    for (const Step& step : {Step{{1000, 1000 + flash_rows}}, last})
        probe.add(gqa_attend_case({group * kv_heads, kv_heads, model.head_width, step}));
}

}  // namespace

constinit const Suite gqa_suite{gqa_subjects, gqa_short_form, gqa_probe};

}  // namespace tandem::selftest
