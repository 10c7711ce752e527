// The cases of route and activate.
#include <fmt/core.h>

#include "ops/core/cases/cases.h"

namespace tandem::selftest {
namespace {

using namespace ops;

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
    // The table is sampled with replacement, so some rows name an expert twice.
    std::vector<int32_t> table(size_t(vocabulary) * shape.used);
    for (int32_t& expert : table) expert = random.below(shape.experts);

    const Route whole{{},
                      stage.put_rows(logits, shape.experts),
                      shape.experts,
                      shape.used,
                      shape.hashed ? stage.put(table) : nullptr,
                      shape.hashed || shape.scoring == Scoring::Softmax ? nullptr : stage.put(bias),
                      1.5F,
                      shape.normalise,
                      stage.output<int32_t>("chosen", shape.used),
                      stage.output<float>("weights", shape.used),
                      shape.scoring};
    return [whole, padding = shape.padding, &stage, &sequences](Slice slice) {
        Route op = whole;
        op.rows = sequences.on_device(slice);
        op.logits = slice.of(op.logits);
        op.chosen = slice.of(op.chosen, op.used);
        op.weights = slice.of(op.weights, op.used);
        if (padding > 0) op.live_rows = stage.put(std::vector{slice.count - padding});
        stage.device.run(op);
    };
}

}  // namespace

Case route_case(const RouteShape& shape) {
    return {
        fmt::format("route, {} rows, {} of {} experts, hashed {}, normalised {}, tied {}, logits near {}, softmax {}",
                    shape.rows, shape.used, shape.experts, shape.hashed, shape.normalise, shape.tied, shape.mean_logit,
                    shape.scoring == Scoring::Softmax),
        shape.rows, [shape](Stage& stage) { return set_up_route(stage, shape); }};
}

Case activate_case(int rows, int width) {
    return {fmt::format("activate, {} rows of {}", rows, width), rows, [=](Stage& stage) -> Call {
                Random random(width);
                const FloatRows gate = stage.put_rows(random.activations(size_t(rows) * width, 3), width);
                const FloatRows up = stage.put_rows(random.activations(size_t(rows) * width, 3), width);
                const Activations out = stage.output_activations(width);
                return [=, &stage](Slice slice) {
                    stage.device.run(Activate{slice.count, slice.of(gate), slice.of(up), low_clamp, slice.of(out)});
                };
            }};
}

}  // namespace tandem::selftest
