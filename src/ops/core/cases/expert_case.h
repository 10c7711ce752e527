// The case of run_experts.
#pragma once

#include <fmt/core.h>

#include "ops/core/cases/cases.h"
#include "ops/core/cases/transcription.h"

namespace tandem::selftest {

struct ExpertShape {
    int rows;
    TensorType gate, up, down;
    int experts = 4, used = 3;
    int width = 512, expert_width = 256;
    float clamp = low_clamp;
    // An outlier coarsens the rounding of its whole block while the clamp hides its own effect. The relative error then
    // has no useful bound, so such inputs suit only a test of bits.
    bool outliers = true;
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
        const size_t values = size_t(shape.rows) * shape.width;
        input = shape.outliers ? random.activations(values) : random.normals(values);
        // Half of all routes go to the last expert, so rows name it twice and eight rows give it more than eight.
        // Where there are more than two, expert 1 has none.
        for (int route = 0; route < shape.rows * shape.used; ++route) {
            const int drawn = random.below(shape.experts);
            chosen.push_back(route % 2 == 0 || drawn == 1 ? shape.experts - 1 : drawn);
        }
    }

    Call set_up(Stage& stage) const {
        const unsigned forms =
            stage.device.forms_for(shape.gate, ops::Use::Experts) | stage.device.forms_for(shape.up, ops::Use::Experts);
        const ops::RunExperts whole{0,
                                    stage.put_activations(input, shape.width, forms),
                                    stage.put(chosen),
                                    shape.used,
                                    stage.put_matrix(gate, ops::Use::Experts),
                                    stage.put_matrix(up, ops::Use::Experts),
                                    stage.put_matrix(down, ops::Use::Experts),
                                    shape.clamp,
                                    stage.output<float>("routes", shape.used * shape.width)};
        return [whole, &stage](Slice slice) {
            ops::RunExperts op = whole;
            op.rows = slice.count;
            op.input = slice.of(op.input);
            op.chosen = slice.of(op.chosen, op.used);
            op.out = slice.of(op.out, size_t(op.used) * op.input.width);
            stage.device.run(op);
        };
    }

    // The case points into this object.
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
            const Floats out = exact_expert(gate, up, down, chosen[route], row, shape.clamp);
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

}  // namespace tandem::selftest
