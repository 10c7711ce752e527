// Tests of route, activate and run_experts.
#include <gmock/gmock.h>

#include "formats/quant/types.h"
#include "ops/core/cases/expert_case.h"
#include "ops/harness/operation.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using namespace ops;

TEST_P(Operation, RouteMatchesTheReference) {
    for (const RouteShape& shape : std::vector<RouteShape>{
             {1, 256, 6},
             {8, 160, 6},
             {40, 13, 8},
             {3, 4, 4},
             {5, 33, 1},
             {.rows = 7, .experts = 256, .used = 6, .normalise = false},
             {.rows = 30, .experts = 8, .used = 6, .hashed = true},
             {.rows = 4, .experts = 256, .used = 6, .hashed = true},
             {.rows = 11, .experts = 256, .used = 6, .tied = true},
             {.rows = 8, .experts = 10, .used = 8, .tied = true},
             {.rows = 6, .experts = 16, .used = 4, .mean_logit = -30},  // the divisor is at its floor
             {.rows = 6, .experts = 16, .used = 4, .mean_logit = 100},  // e^logit overflows
         })
        expect_like_reference(route_case(shape), float_noise);
}

TEST_P(Operation, SoftmaxRouteMatchesTheReference) {
    for (RouteShape shape : std::vector<RouteShape>{
             {1, 32, 8},
             {40, 40, 8},
             {3, 4, 4},
             {5, 129, 1},
             {.rows = 7, .experts = 32, .used = 8, .normalise = false},
             {.rows = 11, .experts = 40, .used = 8, .tied = true},
             {.rows = 6, .experts = 40, .used = 8, .mean_logit = -200},  // e^logit underflows
             {.rows = 6, .experts = 32, .used = 8, .mean_logit = 200},   // e^logit overflows
         }) {
        shape.scoring = Scoring::Softmax;
        expect_like_reference(route_case(shape), float_noise);
    }
    expect_batching_changes_nothing(route_case({.rows = 130, .experts = 40, .used = 8, .scoring = Scoring::Softmax}));
}

TEST_P(Operation, SoftmaxRouteRefusesABias) {
    const float bias = 0;
    const Route op{{}, {nullptr, 4}, 1, 1, nullptr, &bias, 1, true, nullptr, nullptr, Scoring::Softmax};
    EXPECT_THAT(refusal([&] { device().run(op); }),
                testing::HasSubstr("route: softmax scoring takes no table and no bias"));
}

TEST_P(Operation, RouteIgnoresBatching) {
    expect_batching_changes_nothing(route_case({300, 256, 6}));
    expect_batching_changes_nothing(route_case({.rows = 300, .experts = 20, .used = 3, .hashed = true}));
}

TEST_P(Operation, ActivateMatchesTheReference) {
    for (const Case& test : {activate_case(1, 2048), activate_case(8, 256), activate_case(21, 768)})
        expect_like_reference(test, float_noise);
    expect_each_form_stands_alone(activate_case(3, 512));
    expect_batching_changes_nothing(activate_case(129, 256));
}

// Each type alone, the real file's mix, and mixes in which gate and up need different forms.
std::vector<ExpertShape> type_mixes(int rows) {
    using enum TensorType;
    std::vector<ExpertShape> shapes{{rows, IQ2_XXS, IQ2_XXS, Q2_K}, {rows, Q4_K, Q8_0, F16}, {rows, BF16, Q2_K, Q8_0}};
    for (const TensorType type : weight_types) shapes.push_back({rows, type, type, type});
    return shapes;
}

TEST_P(Operation, RunExpertsMatchesTheReference) {
    for (const ExpertShape& shape : type_mixes(8)) {
        const Experts experts(shape);
        expect_like_reference(experts.test(), experts.tolerance());
    }
}

TEST_P(Operation, RunExpertsFollowsTheWrittenArithmetic) {
    for (const ExpertShape& shape : type_mixes(1)) {
        const Experts experts(shape);
        expect_bits(experts.test(), experts.exact());
    }
}

TEST_P(Operation, AnExpertGivesTheSameBytesOnEveryDevice) {
    using enum TensorType;
    for (const int rows : {2, 11})
        for (const ExpertShape& shape : type_mixes(rows)) expect_bits_of_one_cpu_thread(Experts(shape).test());
    for (const ExpertShape& shape : std::vector<ExpertShape>{
             {1, IQ2_XXS, IQ2_XXS, Q2_K, 1, 1, 4096, 2048},
             {3, IQ2_XXS, IQ2_XXS, IQ2_XXS, 5, 2, 512, 1536},
             {2, Q4_K, Q4_K, Q4_K, 3, 8, 768, 1280},
             {8, IQ2_XXS, IQ2_XXS, Q2_K, 256, 6, 256, 256},
             {40, IQ2_XXS, IQ2_XXS, Q2_K, 160, 6, 256, 256},
         })
        expect_bits_of_one_cpu_thread(Experts(shape).test());
}

// A GPU has a kernel of its own for many routes with few rows each. The last case sorts them, and has longer blocks.
TEST_P(Operation, ManyRoutesToLargeExpertsGiveTheSameBytes) {
    using enum TensorType;
    std::vector<ExpertShape> shapes{{8, IQ2_XXS, IQ2_XXS, Q2_K, 20, 8, 512, 768}};
    if (on_gpu()) {
        for (const TensorType type : quant::TunedTypes::ids) shapes.push_back({8, type, type, type, 20, 8, 768, 768});
        shapes.push_back({50, IQ2_XXS, IQ2_XXS, Q2_K, 160, 6, 768, 1024});
    }
    for (const ExpertShape& shape : shapes) expect_bits_of_one_cpu_thread(Experts(shape).test());
}

// Many small experts, eight to a row, and no clamp.
TEST_P(Operation, RunExpertsTakesFineGrainedExperts) {
    using enum TensorType;
    for (const ExpertShape& shape : std::vector<ExpertShape>{{1, Q8_0, Q8_0, Q8_0, 9, 8, 1024, 512, INFINITY},
                                                             {2, Q4_K, Q4_K, Q6_K, 9, 8, 1536, 512, INFINITY},
                                                             {1, BF16, BF16, BF16, 3, 8, 1024, 512, INFINITY}}) {
        const Experts experts(shape);
        expect_bits(experts.test(), experts.exact());
        expect_like_reference(experts.test(), experts.tolerance());
    }
    if (!is_quick()) return;
    expect_batching_changes_nothing(Experts({70, Q8_0, Q8_0, Q8_0, 32, 8, 256, 512, INFINITY}).test());
    expect_batching_changes_nothing(Experts({70, BF16, BF16, BF16, 40, 8, 256, 256, INFINITY}).test());
}

TEST_P(Operation, RunExpertsLeavesAnotherOwnersRoutesAlone) {
    for (const int rows : {1, 8, 40}) {
        Experts experts(type_mixes(rows).front());
        Planes want = results_of(experts.test());
        for (const size_t step : {3, 1}) {
            for (size_t route = 0; route < experts.chosen.size(); route += step) {
                experts.chosen[route] = no_expert;
                std::fill_n(&want[0].values[route * experts.shape.width], experts.shape.width, float_of(~0U));
            }
            const Floats got = results_of(experts.test()).at(0).values;
            EXPECT_EQ(memcmp(got.data(), want[0].values.data(), got.size() * sizeof(float)), 0) << rows << " rows";
        }
    }
}

TEST_P(Operation, RunExpertsIgnoresBatching) {
    for (ExpertShape shape : type_mixes(is_quick() ? 300 : 12)) {
        shape.used = 2;
        expect_batching_changes_nothing(Experts(shape).test());
    }
    using enum TensorType;
    expect_batching_changes_nothing(Experts({300, IQ2_XXS, IQ2_XXS, Q2_K, 5, 2, 256, 256}).test());
}

}  // namespace
}  // namespace tandem::test
