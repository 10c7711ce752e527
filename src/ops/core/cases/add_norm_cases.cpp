// add_norm.
#include <fmt/core.h>

#include "ops/core/cases/cases.h"
#include "ops/core/operations.h"

namespace tandem::selftest {
namespace {

Call set_up_add_norm(Stage& stage, const AddNormShape& shape) {
    const size_t rows = shape.rows;
    const size_t width = shape.width;
    Random random(shape.width + shape.routes);
    ops::AddNorm whole{};
    whole.residual = stage.state("residual", random.activations(rows * width), shape.width);
    if (shape.dense) whole.finished.dense = stage.put(random.activations(rows * width));
    if (shape.routes > 0) {
        whole.finished.routes = stage.put(random.activations(rows * shape.routes * width));
        whole.finished.route_weights = stage.put(random.normals(rows * shape.routes, 0.1F, 0.25F));
        whole.finished.routes_per_row = shape.routes;
    }
    whole.scale = 0.22F;
    whole.norm = stage.put(random.normals(width, 0.3F, 1));
    whole.epsilon = 0.05F;  // large enough to show if it is missing
    whole.out = stage.output_activations(shape.width);

    return [whole, width, &stage](Slice slice) {
        ops::AddNorm op = whole;
        const int routes = op.finished.routes_per_row;
        op.rows = slice.count;
        op.residual = slice.of(op.residual, width);
        op.finished = {slice.of(op.finished.dense, width), slice.of(op.finished.routes, routes * width),
                       slice.of(op.finished.route_weights, routes), routes};
        op.out = slice.of(op.out);
        stage.device.run(op);
    };
}

}  // namespace

Case add_norm_case(const AddNormShape& shape) {
    return {
        fmt::format("add_norm, {} rows of {}, {} routes, dense {}", shape.rows, shape.width, shape.routes, shape.dense),
        shape.rows, [shape](Stage& stage) { return set_up_add_norm(stage, shape); }};
}

}  // namespace tandem::selftest
