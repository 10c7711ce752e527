// The cases of mix_streams.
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

Call set_up_mix(Stage& stage, const MixShape& shape) {
    const size_t rows = shape.rows;
    Random random(shape.width + shape.routes);
    MixStreams whole{};
    whole.streams =
        stage.state("streams", random.activations(rows * stream_count * shape.width), stream_count * shape.width);
    whole.mixing = shape.first ? stage.output<float>("mixing", mixing_width)
                               : stage.state("mixing", random.normals(rows * mixing_width, 0.2F, 0.4F), mixing_width);
    if (!shape.first && shape.dense) whole.finished.dense = stage.put(random.activations(rows * shape.width));
    if (shape.routes > 0) {
        whole.finished.routes = stage.put(random.activations(rows * shape.routes * shape.width));
        whole.finished.route_weights = stage.put(random.normals(rows * shape.routes, 0.1F, 0.25F));
        whole.finished.routes_per_row = shape.routes;
    }
    whole.weights = put_mix_weights(stage, random, shape);
    // Large and unlike, so that a missing or swapped epsilon shows.
    whole.norm_epsilon = 0.05F;
    whole.mix_epsilon = 0.002F;
    whole.sinkhorn_rounds = shape.sinkhorn_rounds;
    whole.out = stage.output_activations(shape.width);
    if (shape.for_drafter) {
        std::vector<int32_t> reversed(rows);
        std::iota(reversed.rbegin(), reversed.rend(), 0);
        whole.mean = stage.output_rows("mean", shape.width);
        whole.mean_rows = stage.put(reversed);
        whole.collapsed = stage.output_rows("collapsed", shape.width);
    }

    if (shape.outputs == stream_count)
        stage.after_run([](Batching, Result& result) {
            std::erase_if(result.planes, [](const Plane& plane) { return plane.name == "mixing"; });
        });
    return [whole, &stage](Slice slice) {
        MixStreams op = whole;
        const size_t width = op.out.width;
        const int routes = op.finished.routes_per_row;
        op.rows = slice.count;
        op.streams = slice.of(op.streams, stream_count * width);
        op.mixing = slice.of(op.mixing, mixing_width);
        op.finished = {slice.of(op.finished.dense, width), slice.of(op.finished.routes, routes * width),
                       slice.of(op.finished.route_weights, routes), routes};
        op.out = slice.of(op.out);
        stage.device.run(op);
    };
}

}  // namespace

Case mix_case(const MixShape& shape) {
    return {fmt::format("mix_streams, {} rows of {}, {} routes, first {}, {} outputs, {} rounds", shape.rows,
                        shape.width, shape.routes, shape.first, shape.outputs, shape.sinkhorn_rounds),
            shape.rows, [shape](Stage& stage) { return set_up_mix(stage, shape); }};
}

}  // namespace tandem::selftest
