// The cases of the operations on the residual streams.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "ops/deepseek/cases/cases.h"
#include "ops/deepseek/operations.h"

namespace tandem::selftest {
namespace {

using namespace ops;
using namespace ops::deepseek;

MixWeights put_mix_weights(Stage& stage, Random& random, const MixShape& shape) {
    const size_t joined = size_t(stream_count) * shape.width;
    return {stage.put(random.normals(shape.outputs * joined, 1 / std::sqrt(float(joined)))),
            stage.put(random.normals(shape.outputs)),
            stage.put(shape.outputs == stream_count ? Floats{0.7F} : Floats{0.7F, 1.3F, 2.1F}),
            stage.put(random.normals(shape.width, 0.3F, 1)), shape.outputs};
}

SublayerOutput put_finished(Stage& stage, Random& random, const MixShape& shape) {
    const size_t rows = shape.rows;
    SublayerOutput finished;
    if (!shape.first && shape.dense) finished.dense = stage.put(random.activations(rows * shape.width));
    if (shape.routes > 0) {
        finished.routes = stage.put(random.activations(rows * shape.routes * shape.width));
        finished.route_weights = stage.put(random.normals(rows * shape.routes, 0.1F, 0.25F));
        finished.routes_per_row = shape.routes;
    }
    return finished;
}

SublayerOutput part_of(const SublayerOutput& finished, size_t width, Slice slice) {
    const int routes = finished.routes_per_row;
    return {slice.of(finished.dense, width), slice.of(finished.routes, routes * width),
            slice.of(finished.route_weights, routes), routes};
}

Taps taps_for(Stage& stage, const MixShape& shape) {
    if (!shape.for_drafter) return {};
    std::vector<int32_t> reversed(shape.rows);
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return {stage.output_rows("mean", shape.width), stage.output_rows("collapsed", shape.width), stage.put(reversed)};
}

Call set_up_mix(Stage& stage, const MixShape& shape) {
    const size_t rows = shape.rows;
    Random random(shape.width + shape.routes);
    MixStreams whole{};
    whole.streams =
        stage.state("streams", random.activations(rows * stream_count * shape.width), stream_count * shape.width);
    whole.mixing = shape.first ? stage.output<float>("mixing", mixing_width)
                               : stage.state("mixing", random.normals(rows * mixing_width, 0.2F, 0.4F), mixing_width);
    whole.finished = put_finished(stage, random, shape);
    whole.weights = put_mix_weights(stage, random, shape);
    // Large and unlike, so that a missing or swapped epsilon shows.
    whole.norm_epsilon = 0.05F;
    whole.mix_epsilon = 0.002F;
    whole.sinkhorn_rounds = shape.sinkhorn_rounds;
    whole.out = stage.output_activations(shape.width);
    whole.taps = taps_for(stage, shape);

    if (shape.outputs == stream_count)
        stage.after_run([](Batching, Result& result) {
            std::erase_if(result.planes, [](const Plane& plane) { return plane.name == "mixing"; });
        });
    return [whole, &stage](Slice slice) {
        MixStreams op = whole;
        const size_t width = op.out.width;
        op.rows = slice.count;
        op.streams = slice.of(op.streams, stream_count * width);
        op.mixing = slice.of(op.mixing, mixing_width);
        op.finished = part_of(op.finished, width, slice);
        op.out = slice.of(op.out);
        stage.device.run(op);
    };
}

Call set_up_merge(Stage& stage, const MixShape& shape) {
    const size_t rows = shape.rows, width = shape.width;
    Random random(width + shape.routes);
    const MergeStreams whole{
        0,
        stage.state("streams", random.activations(rows * stream_count * width), stream_count * shape.width),
        shape.first ? nullptr : stage.put(random.normals(rows * coefficient_count, 0.2F, 0.4F)),
        put_finished(stage, random, shape),
        stage.put(random.normals(width, 0.3F, 1)),
        0.05F,
        stage.output_activations(shape.width),
        taps_for(stage, shape)};
    return [whole, width, &stage](Slice slice) {
        stage.device.run(MergeStreams{
            slice.count, slice.of(whole.streams, stream_count * width), slice.of(whole.coefficients, coefficient_count),
            part_of(whole.finished, width, slice), whole.norm, whole.epsilon, slice.of(whole.out), whole.taps});
    };
}

Call set_up_weigh(Stage& stage, const MixShape& shape) {
    const size_t joined = size_t(stream_count) * shape.width;
    Random random(joined);
    const float* streams = stage.put(random.activations(shape.rows * joined));
    const MixWeights weights = put_mix_weights(stage, random, shape);
    auto* coefficients = stage.output<float>("coefficients", coefficient_count);
    return [=, &stage](Slice slice) {
        stage.device.run(WeighStreams{slice.count, shape.width, slice.of(streams, joined), weights, 0.05F, 0.002F,
                                      shape.sinkhorn_rounds, slice.of(coefficients, coefficient_count)});
    };
}

Call set_up_engram(Stage& stage, int rows, int width) {
    const int joined = stream_count * width;
    Random random(width);
    float* streams = stage.state("streams", random.activations(size_t(rows) * joined), joined);
    const FloatRows projected = stage.put_rows(random.activations(size_t(rows) * (joined + width)), joined + width);
    const float* gate = stage.put(random.normals(joined, 2, 1));
    return [=, &stage](Slice slice) {
        stage.device.run(AddEngram{slice.count, width, slice.of(streams, joined), slice.of(projected), gate, 0.05F});
    };
}

}  // namespace

Case merge_case(const MixShape& shape) {
    return {fmt::format("merge_streams, {} rows of {}, {} routes, first {}", shape.rows, shape.width, shape.routes,
                        shape.first),
            shape.rows, [shape](Stage& stage) { return set_up_merge(stage, shape); }};
}

Case weigh_case(const MixShape& shape) {
    return {fmt::format("weigh_streams, {} rows of {}", shape.rows, shape.width), shape.rows,
            [shape](Stage& stage) { return set_up_weigh(stage, shape); }};
}

Case engram_case(int rows, int width) {
    return {fmt::format("add_engram, {} rows of {}", rows, width), rows,
            [=](Stage& stage) { return set_up_engram(stage, rows, width); }};
}

Case mix_case(const MixShape& shape) {
    return {fmt::format("mix_streams, {} rows of {}, {} routes, first {}, {} outputs, {} rounds", shape.rows,
                        shape.width, shape.routes, shape.first, shape.outputs, shape.sinkhorn_rounds),
            shape.rows, [shape](Stage& stage) { return set_up_mix(stage, shape); }};
}

}  // namespace tandem::selftest
