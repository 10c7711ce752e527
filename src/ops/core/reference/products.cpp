#include "ops/core/reference/products.h"

#include <algorithm>

#include "formats/quant/dequantise.h"
#include "ops/core/checks.h"
#include "ops/core/reference/family.h"

namespace tandem::ops::reference {

Matrix rows_of(const Matrix& matrix, size_t first, int count) {
    Matrix rows = matrix;
    rows.data += first * gguf::row_bytes(matrix.type, matrix.inputs);
    rows.outputs = count;
    return rows;
}

void apply(const Matrix& matrix, std::span<const View> inputs, std::span<const Span> outputs) {
    // A band of rows is dequantised once, and stays in the cache while every input passes.
    constexpr int band_rows = 16;
    for_each_in_parallel(divide_up(matrix.outputs, band_rows), [&](int band) {
        const int first = band * band_rows;
        const int count = std::min(band_rows, matrix.outputs - first);
        Vector weights(size_t(count) * matrix.inputs);
        quant::dequantise(matrix.type, rows_of(matrix, first, count).data, weights, matrix.codebooks);
        for (size_t i = 0; i < inputs.size(); ++i)
            for (int k = 0; k < count; ++k)
                outputs[i][first + k] = dot(part(weights.data(), k, matrix.inputs), inputs[i]);
    });
}

void multiply(const Multiply& op) {
    for (const auto& [matrix, out, groups] : op.products) {
        check_input("multiply", op.input, matrix, floats);
        const int group_outputs = matrix.outputs / groups;
        for (int group = 0; group < groups; ++group) {
            std::vector<View> inputs;
            std::vector<Span> outputs;
            for (int row = 0; row < op.rows; ++row) {
                inputs.emplace_back(part(row_of(op.input, row).data(), group, matrix.inputs));
                outputs.push_back(part(row_of(out, row, matrix.outputs).data(), group, group_outputs));
            }
            apply(rows_of(matrix, size_t(group) * group_outputs, group_outputs), inputs, outputs);
        }
    }
    if (op.rounded.width > 0) quantise(op.rounding());
}

void quantise(const Quantise& op) {
    for (int row = 0; row < op.rows; ++row) {
        const Span out = row_of(op.out, row);
        std::copy_n(row_of(op.input, row, op.out.width).begin(), out.size(), out.begin());
        if (op.norm_weight != nullptr) normalise(out, op.norm_weight, op.epsilon);
    }
}

}  // namespace tandem::ops::reference
