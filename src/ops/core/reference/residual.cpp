#include "ops/core/reference/residual.h"

#include <algorithm>

#include "ops/core/reference/family.h"

namespace tandem::ops::reference {

Vector sublayer_output(const SublayerOutput& finished, int row, size_t width) {
    Vector y(width);
    for (int route = 0; route < finished.routes_per_row; ++route) {
        const size_t index = size_t(row) * finished.routes_per_row + route;
        add_scaled(y, finished.route_weights[index], part(finished.routes, index, width));
    }
    if (finished.dense != nullptr) add_scaled(y, 1, part(finished.dense, row, width));
    return y;
}

void add_norm(const AddNorm& op) {
    for (int row = 0; row < op.rows; ++row) {
        const Span residual = part(op.residual, row, op.out.width);
        if (op.finished.exists()) add_scaled(residual, op.scale, sublayer_output(op.finished, row, residual.size()));
        std::ranges::copy(residual, row_of(op.out, row).begin());
        normalise(row_of(op.out, row), op.norm, op.epsilon);
    }
}

}  // namespace tandem::ops::reference
