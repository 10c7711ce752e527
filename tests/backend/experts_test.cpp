// route, activate and run_experts.
#include <cmath>

#include "backend/harness/operation.h"
#include "backend/harness/sequences.h"
#include "backend/harness/transcription.h"

namespace tandem::test {
namespace {

using namespace backend;

constexpr float low_clamp = 3;  // low enough that many gates and ups reach it

struct RouteShape {
    int rows, experts, used;
    bool hashed = false;
    bool normalise = true;
    bool tied = false;
    float mean_logit = 0;
};

Call set_up_route(Stage& stage, const RouteShape& shape) {
    constexpr int vocabulary = 50;
    Random random(shape.experts);
    Sequences& sequences = Sequences::on(stage, {{0, shape.rows}}, {});
    for (Row& row : sequences.rows) row.token = random.below(vocabulary);

    Floats logits = random.activations(size_t(shape.rows) * shape.experts);
    for (float& logit : logits) logit = shape.tied ? float(random.below(3)) : logit + shape.mean_logit;
    Floats bias = random.normals(shape.experts, 0.3F);
    if (shape.tied)
        for (float& value : bias) value = value > 0.3F ? 0.25F : 0.0F;
    // Drawn with replacement, so some rows name an expert twice.
    std::vector<int32_t> table(size_t(vocabulary) * shape.used);
    for (int32_t& expert : table) expert = random.below(shape.experts);

    const Route whole{{},
                      stage.put_rows(logits, shape.experts),
                      shape.experts,
                      shape.used,
                      shape.hashed ? stage.put(table) : nullptr,
                      shape.hashed ? nullptr : stage.put(bias),
                      1.5F,
                      shape.normalise,
                      stage.output<int32_t>("chosen", shape.used),
                      stage.output<float>("weights", shape.used)};
    return [whole, &stage, &sequences](Slice slice) {
        Route op = whole;
        op.rows = sequences.on_device(slice);
        op.logits = slice.of(op.logits);
        op.chosen = slice.of(op.chosen, op.used);
        op.weights = slice.of(op.weights, op.used);
        stage.device.route(op);
    };
}

Case route_case(const RouteShape& shape) {
    return {
        fmt::format("route, {} rows, {} of {} experts, hashed {}, normalised {}, tied {}, logits near {}", shape.rows,
                    shape.used, shape.experts, shape.hashed, shape.normalise, shape.tied, shape.mean_logit),
        shape.rows, [shape](Stage& stage) { return set_up_route(stage, shape); }};
}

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

TEST_P(Operation, RouteIgnoresBatching) {
    expect_batching_changes_nothing(route_case({300, 256, 6}));
    expect_batching_changes_nothing(route_case({.rows = 300, .experts = 20, .used = 3, .hashed = true}));
}

Case activate_case(int rows, int width) {
    return {fmt::format("activate, {} rows of {}", rows, width), rows, [=](Stage& stage) -> Call {
                Random random(width);
                const FloatRows gate = stage.put_rows(random.activations(size_t(rows) * width, 3), width);
                const FloatRows up = stage.put_rows(random.activations(size_t(rows) * width, 3), width);
                const Operand out = stage.output_operand(width);
                return [=, &stage](Slice slice) {
                    stage.device.activate({slice.count, slice.of(gate), slice.of(up), low_clamp, slice.of(out)});
                };
            }};
}

TEST_P(Operation, ActivateMatchesTheReference) {
    for (const Case& test : {activate_case(1, 2048), activate_case(8, 256), activate_case(21, 768)})
        expect_like_reference(test, float_noise);
    expect_each_form_stands_alone(activate_case(3, 512));
    expect_batching_changes_nothing(activate_case(129, 256));
}

struct ExpertShape {
    int rows;
    TensorType gate, up, down;
    int experts = 4, used = 3;
    int width = 512, expert_width = 256;
};

// The inputs of one run_experts, on the host.
struct Experts {
    ExpertShape shape;
    Weights gate{}, up{}, down{};
    Floats input;
    std::vector<int32_t> chosen;

    explicit Experts(const ExpertShape& wanted) : shape(wanted) {
        Random random(shape.rows + shape.width);
        gate = random_weights(random, shape.gate, shape.width, shape.expert_width, shape.experts);
        up = random_weights(random, shape.up, shape.width, shape.expert_width, shape.experts);
        down = random_weights(random, shape.down, shape.expert_width, shape.width, shape.experts);
        input = random.activations(size_t(shape.rows) * shape.width);
        // Half of all routes go to the last expert, so rows name it twice and eight rows give it more than eight.
        // Where there are more than two, expert 1 has none.
        for (int route = 0; route < shape.rows * shape.used; ++route) {
            const int drawn = random.below(shape.experts);
            chosen.push_back(route % 2 == 0 || drawn == 1 ? shape.experts - 1 : drawn);
        }
    }

    Call set_up(Stage& stage) const {
        const unsigned forms =
            stage.device.forms_for(shape.gate, Use::Experts) | stage.device.forms_for(shape.up, Use::Experts);
        const RunExperts whole{0,
                               stage.put_operand(input, shape.width, forms),
                               stage.put(chosen),
                               shape.used,
                               stage.put_matrix(gate, Use::Experts),
                               stage.put_matrix(up, Use::Experts),
                               stage.put_matrix(down, Use::Experts),
                               low_clamp,
                               stage.output<float>("routes", shape.used * shape.width)};
        return [whole, &stage](Slice slice) {
            RunExperts op = whole;
            op.rows = slice.count;
            op.input = slice.of(op.input);
            op.chosen = slice.of(op.chosen, op.used);
            op.out = slice.of(op.out, size_t(op.used) * op.input.width);
            stage.device.run_experts(op);
        };
    }

    // Valid while this lives.
    [[nodiscard]] Case test() const {
        std::string routes;
        for (size_t i = 0; i < std::min<size_t>(chosen.size(), 24); ++i) routes += fmt::format(" {}", chosen[i]);
        return {fmt::format("run_experts, {} rows, {} of {} experts of {} x {} in {}, {} and {}, first routes{}",
                            shape.rows, shape.used, shape.experts, shape.width, shape.expert_width,
                            gguf::size_of(shape.gate).name, gguf::size_of(shape.up).name,
                            gguf::size_of(shape.down).name, routes),
                shape.rows, [this](Stage& stage) { return set_up(stage); }};
    }

    [[nodiscard]] Planes exact() const {
        Plane plane{"routes", size_t(shape.used) * shape.width, {}};
        for (size_t route = 0; route < chosen.size(); ++route) {
            const auto row = std::span(input).subspan(route / shape.used * shape.width, shape.width);
            const Floats out = exact_expert(gate, up, down, chosen[route], row, low_clamp);
            plane.values.insert(plane.values.end(), out.begin(), out.end());
        }
        return {plane};
    }

    // Int8 rounding costs a block of 256 with an outlier up to sqrt(256 / 12) / 127 = 3.6%, in each of three products.
    // This bound only ties the written arithmetic to the definition; the tests of bits are the sharp ones.
    [[nodiscard]] Tolerance tolerance() const {
        bool quantised = false;
        for (const TensorType type : {shape.gate, shape.up, shape.down})
            quantised = quantised || gguf::size_of(type).block_weights > 1;
        return {quantised ? 0.1 : 3 * float_noise.relative, size_t(shape.width)};
    }
};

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
             {2, Q4_K, Q4_K, Q4_K, 3, 8, 768, 1280},
             {8, IQ2_XXS, IQ2_XXS, Q2_K, 256, 6, 256, 256},
             {40, IQ2_XXS, IQ2_XXS, Q2_K, 160, 6, 256, 256},
         })
        expect_bits_of_one_cpu_thread(Experts(shape).test());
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
