// The four residual streams: the hyper-connections that mix them, and what Engram adds to them.
#include <algorithm>
#include <cmath>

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

// pre, and if the weights have them, post and C.
Vector coefficients_of(const MixWeights& weights, View streams, float norm_epsilon, float mix_epsilon, int rounds) {
    Vector all = mixing_logits(weights, streams, norm_epsilon);
    for (size_t i = 0; i < n; ++i) all[i] = sigmoid(all[i]) + mix_epsilon;
    if (all.size() == n) return all;
    for (size_t j = n; j < 2 * n; ++j) all[j] = 2 * sigmoid(all[j]);
    sinkhorn(Span(all).subspan(2 * n), rounds, mix_epsilon);
    return all;
}

// input = Σ_i pre_i · X_i
void collapse(View streams, View pre, const Taps& taps, int row, Span input) {
    const size_t width = input.size();
    std::fill(input.begin(), input.end(), 0.0F);
    for (size_t i = 0; i < n; ++i) add_scaled(input, pre[i], part(streams.data(), i, width));
    if (taps.collapsed.data != nullptr) std::ranges::copy(input, taps.collapsed.row(row));
    if (float* mean = taps.mean_of(row)) {
        std::fill_n(mean, width, 0.0F);
        for (size_t i = 0; i < n; ++i) add_scaled({mean, width}, 1.0F / n, part(streams.data(), i, width));
    }
}

void mix_row(const MixStreams& op, int row) {
    const size_t width = op.out.width;
    const Span streams = part(op.streams, row, n * width);
    if (op.finished.exists()) {
        const View mixing = part(op.mixing, row, mixing_width);
        update_streams(streams, sublayer_output(op.finished, row, width), mixing.first(n), mixing.subspan(n));
    }
    const Vector next = coefficients_of(op.weights, streams, op.norm_epsilon, op.mix_epsilon, op.sinkhorn_rounds);
    if (next.size() > n) std::copy(next.begin() + n, next.end(), part(op.mixing, row, mixing_width).begin());
    collapse(streams, next, op.taps, row, row_of(op.out, row));
    normalise(row_of(op.out, row), op.weights.norm, op.norm_epsilon);
}

void merge_row(const MergeStreams& op, int row) {
    constexpr float first_stream[n] = {1};
    const size_t width = op.out.width;
    const Span streams = part(op.streams, row, n * width);
    const View own = op.coefficients != nullptr ? part(op.coefficients, row, coefficient_count) : View(first_stream);
    if (op.finished.exists())
        update_streams(streams, sublayer_output(op.finished, row, width), own.subspan(n, n), own.subspan(2 * n));
    collapse(streams, own, op.taps, row, row_of(op.out, row));
    normalise(row_of(op.out, row), op.norm, op.epsilon);
}

void add_engram_to_row(const AddEngram& op, int row) {
    for (size_t i = 0; i < n; ++i) {
        const Span stream = part(op.streams, row * n + i, op.width);
        Vector query = copy_of(stream), key = copy_of(part(op.projected.row(row), i, op.width));
        normalise(query, part(op.gate, i, op.width).data(), op.epsilon);
        normalise(key, nullptr, op.epsilon);
        const float alpha = dot(query, key) / std::sqrt(float(op.width));
        const float weight = sigmoid(std::copysign(std::sqrt(std::max(std::fabs(alpha), 1e-6F)), alpha));
        add_scaled(stream, weight, part(op.projected.row(row), n, op.width));
    }
}

}  // namespace

void mix_streams(const MixStreams& op) {
    for_each_in_parallel(op.rows, [&](int row) { mix_row(op, row); });
}

void weigh_streams(const WeighStreams& op) {
    for_each_in_parallel(op.rows, [&](int row) {
        const View streams = part(op.streams, row, n * op.width);
        std::ranges::copy(coefficients_of(op.weights, streams, op.norm_epsilon, op.mix_epsilon, op.sinkhorn_rounds),
                          part(op.coefficients, row, coefficient_count).begin());
    });
}

void merge_streams(const MergeStreams& op) {
    for_each_in_parallel(op.rows, [&](int row) { merge_row(op, row); });
}

void add_engram(const AddEngram& op) {
    for_each_in_parallel(op.rows, [&](int row) { add_engram_to_row(op, row); });
}

}  // namespace tandem::ops::deepseek::reference
