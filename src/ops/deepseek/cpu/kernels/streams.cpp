// The hyper-connection around its projection. Sums over routes and streams are chains of fma in ascending order.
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

}  // namespace

void update_streams(const MixStreams& op, int row, Range columns) {
    const size_t width = op.out.width;
    const float* post = op.mixing + size_t(row) * mixing_width;
    const float* c = post + stream_count;
    float* streams = op.streams + row * width * stream_count;
    for (int at = columns.begin; at < columns.end; at += lanes) {
        const Floats y = load_sublayer_output(op.finished, width, row, at);
        Floats old[stream_count];
        for (int i = 0; i < stream_count; ++i) old[i] = load_floats(streams + i * width + at);
        for (int j = 0; j < stream_count; ++j) {
            Floats mixed = all_floats(post[j]) * y;
            for (int i = 0; i < stream_count; ++i) mixed = fma(all_floats(c[i * stream_count + j]), old[i], mixed);
            store(streams + j * width + at, mixed);
        }
    }
}

void read_streams(const MixStreams& op, int row, const float* projected, Workspace& workspace) {
    const int width = op.out.width, joined = stream_count * width;
    const MixWeights& weights = op.weights;
    const float* streams = op.streams + size_t(row) * joined;
    const float norm = inverse_rms(sum_of_squares(streams, joined), joined, op.norm_epsilon);
    const auto logit = [&](int scale, int output) {
        return fmaf(weights.scale[scale], projected[output] * norm, weights.base[output]);
    };

    if (weights.outputs > stream_count) {
        float* mixing = op.mixing + size_t(row) * mixing_width;
        MixingMatrix c;
        for (int i = 0; i < stream_count; ++i) {
            mixing[i] = 2.0F * sigmoid(logit(1, stream_count + i));
            for (int j = 0; j < stream_count; ++j) c[i][j] = logit(2, (2 + i) * stream_count + j);
        }
        sinkhorn(c, op.sinkhorn_rounds, op.mix_epsilon);
        memcpy(mixing + stream_count, c, sizeof c);
    }

    Floats pre[stream_count];
    for (int i = 0; i < stream_count; ++i) pre[i] = all_floats(sigmoid(logit(0, i)) + op.mix_epsilon);
    auto* input = reinterpret_cast<float*>(workspace.bytes);
    for (int at = 0; at < width; at += lanes) {
        Floats sum{};
        for (size_t i = 0; i < stream_count; ++i) sum = fma(pre[i], load_floats(streams + i * width + at), sum);
        store(input + at, sum);
    }
    if (op.collapsed.data != nullptr)
        memcpy(op.collapsed.data + size_t(row) * op.collapsed.stride, input, width * sizeof(float));
    if (float* mean = op.mean_of(row))
        for (int at = 0; at < width; ++at)
            mean[at] = (streams[at] + streams[width + at] + streams[2 * width + at] + streams[3 * width + at]) * 0.25F;
    normalise(input, width, weights.norm, op.norm_epsilon, input);
    write_activations(input, op.out, row, {0, width});
}

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
