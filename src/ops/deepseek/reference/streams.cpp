// The four residual streams: the hyper-connections that mix them.
#include <algorithm>

#include "ops/core/reference/residual.h"
#include "ops/core/reference/vectors.h"
#include "ops/deepseek/reference/family.h"

namespace tandem::ops::deepseek::reference {
namespace {

constexpr size_t n = stream_count;

// X_j ← post_j · y + Σ_i C[i][j] · X_i
void update_streams(Span streams, View y, View post, View combination) {
    const Vector old = copy_of(streams);
    std::fill(streams.begin(), streams.end(), 0.0F);
    for (size_t j = 0; j < n; ++j) {
        const Span stream = part(streams.data(), j, y.size());
        add_scaled(stream, post[j], y);
        for (size_t i = 0; i < n; ++i) add_scaled(stream, combination[n * i + j], part(old.data(), i, y.size()));
    }
}

// Divides each row or each column of a square matrix by its sum.
void balance(Span matrix, size_t between_lines, size_t within_line, float epsilon) {
    for (size_t line = 0; line < n; ++line) {
        float sum = 0;
        for (size_t k = 0; k < n; ++k) sum += matrix[line * between_lines + k * within_line];
        for (size_t k = 0; k < n; ++k) matrix[line * between_lines + k * within_line] /= sum + epsilon;
    }
}

void sinkhorn(Span matrix, int rounds, float epsilon) {
    const auto balance_rows = [&] { balance(matrix, n, 1, epsilon); };
    const auto balance_columns = [&] { balance(matrix, 1, n, epsilon); };
    for (size_t i = 0; i < n; ++i) softmax(part(matrix.data(), i, n));
    for (float& entry : matrix) entry += epsilon;
    balance_columns();
    for (int round = 1; round < rounds; ++round) {
        balance_rows();
        balance_columns();
    }
}

// scale · (projection · N(streams)) + base: four for pre, four for post, then C. Each of the three has its own scale.
Vector mixing_logits(const MixWeights& weights, View streams, float epsilon) {
    Vector normalised = copy_of(streams);
    normalise(normalised, nullptr, epsilon);
    Vector logits(weights.outputs);
    for (size_t k = 0; k < logits.size(); ++k) {
        const float z = dot(part(weights.projection, k, streams.size()), normalised);
        logits[k] = weights.scale[std::min<size_t>(k / n, 2)] * z + weights.base[k];
    }
    return logits;
}

void mix_row(const MixStreams& op, int row) {
    const size_t width = op.out.width;
    const Span streams = part(op.streams, row, n * width);
    if (op.finished.exists()) {
        const View mixing = part(op.mixing, row, mixing_width);
        update_streams(streams, sublayer_output(op.finished, row, width), mixing.first(n), mixing.subspan(n));
    }

    const Vector logits = mixing_logits(op.weights, streams, op.norm_epsilon);
    if (logits.size() > n) {
        const Span mixing = part(op.mixing, row, mixing_width);
        for (size_t j = 0; j < n; ++j) mixing[j] = 2 * sigmoid(logits[n + j]);
        std::copy(logits.begin() + 2 * n, logits.end(), mixing.begin() + n);
        sinkhorn(mixing.subspan(n), op.sinkhorn_rounds, op.mix_epsilon);
    }

    const Span input = row_of(op.out, row);
    std::fill(input.begin(), input.end(), 0.0F);
    for (size_t i = 0; i < n; ++i)
        add_scaled(input, sigmoid(logits[i]) + op.mix_epsilon, part(streams.data(), i, width));
    if (op.collapsed.data != nullptr) std::ranges::copy(input, row_of(op.collapsed, row, width).begin());
    if (float* mean = op.mean_of(row)) {
        std::fill_n(mean, width, 0.0F);
        for (size_t i = 0; i < n; ++i) add_scaled({mean, width}, 1.0F / n, part(streams.data(), i, width));
    }
    normalise(input, op.weights.norm, op.norm_epsilon);
}

}  // namespace

void mix_streams(const MixStreams& op) {
    for_each_in_parallel(op.rows, [&](int row) { mix_row(op, row); });
}

}  // namespace tandem::ops::deepseek::reference
