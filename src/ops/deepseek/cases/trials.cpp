#include "ops/deepseek/cases/trials.h"
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"
#include "ops/deepseek/cases/cases.h"

namespace tandem::selftest {

namespace {

using ops::TileChoices;
using enum TensorType;
using Visit = std::function<void(const Trial&)>;

// A layer's projections are more than any GPU's cache holds.
void visit_dense_products(const Visit& visit) {
    const Products from_input(64, 4096, {{Q8_0, 1024}, {Q8_0, 512}, {Q8_0, 2048}, {Q8_0, 2048}});
    const Products queries(64, 1024, {{Q8_0, 32768}}), heads(64, 32768, {{Q8_0, 8192, 8}});
    const Products output(64, 8192, {{Q8_0, 4096}}), down(64, 2048, {{Q8_0, 4096}});
    visit({{from_input.test(), queries.test(), heads.test(), output.test(), down.test()},
           {{&TileChoices::dense_warps, {1, 5}}, {&TileChoices::gemv_rows, {12, 24, 48}}}});
}

void visit_experts(const Visit& visit) {
    Experts experts({64, IQ2_XXS, IQ2_XXS, Q2_K, 64, 6, 4096, 2048});
    Random random(1);
    for (int32_t& expert : experts.chosen) expert = random.below(experts.shape.experts);
    visit({{experts.test()}, {{&TileChoices::expert_warps, {1, 5}}, {&TileChoices::gemv_routes, {16, 32, 64}}}});
}

}  // namespace

void for_each_deepseek_trial(const Visit& visit) {
    visit_dense_products(visit);
    visit_experts(visit);
    const auto prefill = [&](int TileChoices::*member, const Case& test) { visit({{test}, {{member, {test.rows}}}}); };
    prefill(&TileChoices::attention_heads, attend_case({64, 128, 4, {{4096, 4096 + trial_rows / 2}}, 512}));
    prefill(&TileChoices::index_rows, select_case({64, 512, {{16384, 16384 + trial_rows}}}));
    prefill(&TileChoices::mix_rows, mix_case({trial_rows, 4096, 6}));
}

}  // namespace tandem::selftest
