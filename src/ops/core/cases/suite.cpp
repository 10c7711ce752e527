// The self-test of the core operations.
#include "base/error.h"
#include "formats/quant/types.h"
#include "ops/core/cases/cases.h"
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"

namespace tandem::selftest {

namespace {

using enum TensorType;

// No tuning leaves so many rows to the GEMV kernels, if they are no wider than 1,024.
constexpr int prefill_rows = 70;

void test_multiply(Conformance& test, int rows, int width, const MatrixShape& shape) {
    Products products(rows, width, {shape});
    products.make_input_exact();
    test.in_any_batch(products.test(), product_noise);
}

// Every device must give these bits, which is what lets an expert move between them.
void test_experts(Conformance& test, const ExpertShape& shape) {
    const Experts experts(shape);
    test.exactly(experts.test(), experts.exact());
}

void test_sample(Conformance& test, int vocabulary, int seed) {
    const auto logit = [](Random& random) { return 2 * random.normal(); };
    test.like_reference(sample_case("spread", {vocabulary, seed, {{295, 300}, {0, 3}}, logit}), {0});
}

void test_approximate(Conformance& test) {
    ops::Limits limits = test.limits;
    limits.approximate_weights = case_approximate_weights;
    try {
        test.device.prepare(limits);
    } catch (const InputError& missing_library) {
        return test.skip(missing_library.what());
    }
    for (const TensorType type : quant::AllTypes::ids) {
        Products products(260, 512, {{type, 45}, {type, 256, 2}});
        products.approximate = true;
        products.make_input_exact();
        test.like_reference(products.test(), half_rounding);
    }
}

constexpr Subject core_subjects[] = {
    {"embed, look_up",
     [](Conformance& test) {
         for (const TensorType type : quant::AllTypes::ids) {
             test.like_reference(embed_case(type, 768, {{0, 3}, {120, 140}}), {0});
             test.like_reference(look_up_case(type), float_noise);
         }
     }},
    {"add_norm",
     [](Conformance& test) {
         test.in_any_batch(add_norm_case({21, 1024}), float_noise);
         test.in_any_batch(add_norm_case({.rows = 12, .width = 1536, .routes = 8, .dense = false}), float_noise);
         test.like_reference(add_norm_case({.rows = 2, .width = 8192, .dense = false}), float_noise);
     }},
    {"quantise, activate",
     [](Conformance& test) {
         test.in_any_batch(quantise_case(21, 1280, false), {0});
         test.in_any_batch(quantise_case(9, 8192, true), float_noise);
         test.in_any_batch(activate_case(21, 2048), float_noise);
     }},
    {"multiply",
     [](Conformance& test) {
         for (const TensorType type : quant::AllTypes::ids) {
             test_multiply(test, 140, 768, {type, 77});
             test_multiply(test, 8, 4096, {type, 50});
             test_multiply(test, 9, 512, {type, 256, 2});
         }
         // Only a matrix that fills a GPU gets the GEMM's wide blocks.
         test_multiply(test, 130, 256, {Q8_0, 5500});
         Products rounding(3, 512, {{Q8_0, 8192, 2}});
         rounding.rounds = true;
         rounding.make_input_exact();
         test.in_any_batch(rounding.test(), product_noise);
     }},
    {"multiply, approximate", test_approximate},
    {"route",
     [](Conformance& test) {
         test.in_any_batch(route_case({40, 256, 6}), float_noise);
         test.like_reference(route_case({.rows = 16, .experts = 256, .used = 6, .padding = 5}), float_noise);
         test.in_any_batch(route_case({.rows = 12, .experts = 256, .used = 6, .hashed = true}), float_noise);
         test.in_any_batch(route_case({.rows = 11, .experts = 160, .used = 6, .tied = true}), float_noise);
         test.in_any_batch(route_case({.rows = 11, .experts = 40, .used = 8, .scoring = ops::Scoring::Softmax}),
                           float_noise);
     }},
    {"run_experts",
     [](Conformance& test) {
         for (const TensorType type : quant::AllTypes::ids) {
             test_experts(test, {13, type, type, type, 3, 2, 256, 256});
             const Experts experts({.rows = 8, .gate = type, .up = type, .down = type, .outliers = false});
             test.like_reference(experts.test(), experts.tolerance());
         }
         test_experts(test, {prefill_rows, IQ2_XXS, IQ2_XXS, Q2_K, 2, 3, 256, 256});
         test_experts(test, {1, IQ2_XXS, IQ2_XXS, Q2_K, 1, 1, 4096, 2048});
         test_experts(test, {8, IQ2_XXS, IQ2_XXS, Q2_K, 20, 8, 256, 1024});
     }},
    {"sample",
     [](Conformance& test) {
         for (const int seed : {0, 1, 2}) test_sample(test, 2001, seed);
         test_sample(test, case_vocabulary, 3);
     }},
    {"score",
     [](Conformance& test) {
         test.like_reference(score_case(9, 2001, 1), {0});
         test.like_reference(score_case(2, case_vocabulary, ops::max_best_logits), {0});
     }},
};

void core_short_form(Conformance& test, std::span<const TensorType> types) {
    for (const TensorType type : types) test_multiply(test, prefill_rows, 256, {type, 24});
    if (!types.empty()) test_experts(test, {2, types.back(), types.back(), types.back(), 2, 2, 256, 256});
    test.like_reference(add_norm_case({2, 256, 2}), float_noise);
    test.like_reference(route_case({2, 256, 6}), float_noise);
    test_sample(test, 383, 0);
    test.like_reference(score_case(2, 383, 3), {0});
}

// Few experts share all the routes, so that each gets enough of them for the GEMM kernels.
void core_probe(Probe& probe, std::span<const TensorType> types) {
    const ops::Limits& model = probe.limits;
    for (const TensorType type : types) {
        probe.add(Products(prefill_rows, std::min(model.width, 1024), {{type, 48}}).test());
        const int experts = std::min(model.experts, 2), width = std::min(model.width, 512);
        probe.add(Experts({prefill_rows, type, type, type, experts, 1, width, 256}).test());
        if (model.approximate_weights == 0) continue;
        Products products(Probe::max_rows, width, {{type, 48}});
        products.approximate = true;
        probe.add(products.test());
    }
}

}  // namespace

constinit const Suite core_suite{core_subjects, core_short_form, core_probe};

}  // namespace tandem::selftest
