// The hyper-connections around their projection, and Engram. Sums over routes and streams are chains of fma in
// ascending order.
#include "ops/core/cpu/kernels/rowwise.h"
#include "ops/deepseek/cpu/kernels/entries.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {
namespace {

using MixingMatrix = float[stream_count][stream_count];

void divide_rows(MixingMatrix& c, float epsilon) {
    for (auto& row : c) {
        const float sum = row[0] + row[1] + row[2] + row[3] + epsilon;
        for (float& value : row) value /= sum;
    }
}

void divide_columns(MixingMatrix& c, float epsilon) {
    float sums[stream_count];
    for (int j = 0; j < stream_count; ++j) sums[j] = c[0][j] + c[1][j] + c[2][j] + c[3][j] + epsilon;
    for (auto& row : c)
        for (int j = 0; j < stream_count; ++j) row[j] /= sums[j];
}

void sinkhorn(MixingMatrix& c, int rounds, float epsilon) {
    for (auto& row : c) {
        const float largest = larger(larger(row[0], row[1]), larger(row[2], row[3]));
        for (float& value : row) value = exponential(value - largest);
        const float sum = row[0] + row[1] + row[2] + row[3];
        for (float& value : row) value = value / sum + epsilon;
    }
    divide_columns(c, epsilon);
    for (int round = 1; round < rounds; ++round) {
        divide_rows(c, epsilon);
        divide_columns(c, epsilon);
    }
}

// `mixing` is the row's post and C.
void update_columns(float* streams, size_t width, const float* mixing, const SublayerOutput& finished, int row,
                    Range columns) {
    const float* c = mixing + stream_count;
    for (int at = columns.begin; at < columns.end; at += lanes) {
        const Floats y = load_sublayer_output(finished, width, row, at);
        Floats old[stream_count];
        for (int i = 0; i < stream_count; ++i) old[i] = load_floats(streams + i * width + at);
        for (int j = 0; j < stream_count; ++j) {
            Floats mixed = all_floats(mixing[j]) * y;
            for (int i = 0; i < stream_count; ++i) mixed = fma(all_floats(c[i * stream_count + j]), old[i], mixed);
            store(streams + j * width + at, mixed);
        }
    }
}

// Writes pre, and if the weights have them, post and C to `mixing`.
template <class Operation>
void make_coefficients(const Operation& op, const float* streams, int width, const float* projected, float* pre,
                       float* mixing) {
    const MixWeights& weights = op.weights;
    const int joined = stream_count * width;
    const float norm = inverse_rms(sum_of_squares(streams, joined), joined, op.norm_epsilon);
    const auto logit = [&](int scale, int output) {
        return fmaf(weights.scale[scale], projected[output] * norm, weights.base[output]);
    };
    for (int i = 0; i < stream_count; ++i) pre[i] = sigmoid(logit(0, i)) + op.mix_epsilon;
    if (weights.outputs == stream_count) return;
    MixingMatrix c;
    for (int i = 0; i < stream_count; ++i) {
        mixing[i] = 2.0F * sigmoid(logit(1, stream_count + i));
        for (int j = 0; j < stream_count; ++j) c[i][j] = logit(2, (2 + i) * stream_count + j);
    }
    sinkhorn(c, op.sinkhorn_rounds, op.mix_epsilon);
    memcpy(mixing + stream_count, c, sizeof c);
}

// input = Σ_i pre_i · X_i
void collapse(const float* streams, int width, const float* pre, const Taps& taps, int row, float* input) {
    for (int at = 0; at < width; at += lanes) {
        Floats sum{};
        for (size_t i = 0; i < stream_count; ++i)
            sum = fma(all_floats(pre[i]), load_floats(streams + i * width + at), sum);
        store(input + at, sum);
    }
    if (taps.collapsed.data != nullptr) memcpy(taps.collapsed.row(row), input, width * sizeof(float));
    if (float* mean = taps.mean_of(row))
        for (int at = 0; at < width; ++at)
            mean[at] = (streams[at] + streams[width + at] + streams[2 * width + at] + streams[3 * width + at]) * 0.25F;
}

}  // namespace

void update_streams(const MixStreams& op, int row, Range columns) {
    const size_t width = op.out.width;
    update_columns(op.streams + row * width * stream_count, width, op.mixing + size_t(row) * mixing_width, op.finished,
                   row, columns);
}

void read_streams(const MixStreams& op, int row, const float* projected, Workspace& workspace) {
    const int width = op.out.width;
    const float* streams = op.streams + size_t(row) * stream_count * width;
    float pre[stream_count];
    make_coefficients(op, streams, width, projected, pre, op.mixing + size_t(row) * mixing_width);
    auto* input = reinterpret_cast<float*>(workspace.bytes);
    collapse(streams, width, pre, op.taps, row, input);
    normalise(input, width, op.weights.norm, op.norm_epsilon, input);
    write_activations(input, op.out, row, {0, width});
}

void weigh_streams(const WeighStreams& op, int row, const float* projected) {
    float* own = op.coefficients + size_t(row) * coefficient_count;
    make_coefficients(op, op.streams + size_t(row) * stream_count * op.width, op.width, projected, own,
                      own + stream_count);
}

void merge_streams(const MergeStreams& op, int row, Workspace& workspace) {
    constexpr float first_stream[coefficient_count] = {1};
    const int width = op.out.width;
    float* streams = op.streams + size_t(row) * stream_count * width;
    const float* own = op.coefficients != nullptr ? op.coefficients + size_t(row) * coefficient_count : first_stream;
    if (op.finished.exists()) update_columns(streams, width, own + stream_count, op.finished, row, {0, width});
    auto* input = reinterpret_cast<float*>(workspace.bytes);
    collapse(streams, width, own, op.taps, row, input);
    normalise(input, width, op.norm, op.epsilon, input);
    write_activations(input, op.out, row, {0, width});
}

void add_engram(const AddEngram& op, int row, int stream) {
    const size_t width = op.width;
    float* x = op.streams + (size_t(row) * stream_count + stream) * width;
    const float *key = op.projected.row(row) + stream * width, *value = op.projected.row(row) + stream_count * width;
    Floats products{};
    for (size_t at = 0; at < width; at += lanes)
        products =
            fma(load_floats(x + at) * load_floats(op.gate + stream * width + at), load_floats(key + at), products);
    const Floats weight =
        all_floats(op.weight(sum_of_squares(x, op.width), sum_of_squares(key, op.width), folded(products)));
    for (size_t at = 0; at < width; at += lanes)
        store(x + at, fma(weight, load_floats(value + at), load_floats(x + at)));
}

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
