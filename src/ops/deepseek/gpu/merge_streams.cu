// V4.1's operations on the streams. See MergeStreams and AddEngram for the formulas. For a merge, a warp takes 128
// columns of a row and leaves the input in the scratch, from where Quantise takes it. For Engram, a block takes one
// stream of one row.
//
// Order: a new stream is post · y, and then a chain of fma over the old ones. The input is a chain over the new ones
// from zero. Sums over a row are in the order of the norm in store_activations.cuh.
#include "ops/core/gpu/store_activations.cuh"
#include "ops/core/gpu/sublayer_output.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {
namespace {

struct Merging {
    MergeStreams op;
    FloatRows inputs;
};

constexpr int merge_threads = segment_width / 4;

__global__ void __launch_bounds__(merge_threads) merge_columns(const __grid_constant__ Merging p) {
    const MergeStreams& op = p.op;
    const int row = int(blockIdx.y), lane = lane_index(), width = op.out.width;
    const int column = 4 * int(blockIdx.x * merge_threads + threadIdx.x);
    begin_kernel();
    // Lane l holds coefficient l.
    float coefficient = lane == 0 ? 1 : 0;
    if (op.coefficients != nullptr)
        coefficient = op.coefficients[row * coefficient_count + min(lane, coefficient_count - 1)];
    float* streams = op.streams + size_t(row) * stream_count * width + column;
    float4 old[stream_count];
#pragma unroll
    for (int i = 0; i < stream_count; ++i) old[i] = at<float4>(streams + i * width);
    const bool finished = op.finished.exists();
    const float4 y = finished ? sublayer_output(op.finished, row, width, column) : float4{};
    float4 input{}, total{};
#pragma unroll
    for (int j = 0; j < stream_count; ++j) {
        float4 mixed = old[j];
        if (finished) {
            mixed = y * from_lane(coefficient, stream_count + j);
#pragma unroll
            for (int i = 0; i < stream_count; ++i)
                mixed = multiply_add(from_lane(coefficient, stream_count * (i + 2) + j), old[i], mixed);
            at<float4>(streams + j * width) = mixed;
        }
        input = multiply_add(from_lane(coefficient, j), mixed, input);
        total = total + mixed;
    }
    if (op.taps.collapsed.data != nullptr) at<float4>(op.taps.collapsed.row(row) + column) = input;
    if (float* mean = op.taps.mean_of(row)) at<float4>(mean + column) = total * 0.25F;
    at<float4>(p.inputs.row(row) + column) = input;
}

__global__ void __launch_bounds__(1024) add_to_stream(const __grid_constant__ AddEngram op) {
    const int row = int(blockIdx.x), stream = int(blockIdx.y), column = int(threadIdx.x) * octet_width;
    release_next_kernel();
    const Octet gate = load_octet(op.gate + stream * op.width + column);
    wait_for_inputs();
    float* own = op.streams + (size_t(row) * stream_count + stream) * op.width + column;
    const Octet x = load_octet(own), key = load_octet(op.projected.row(row) + stream * op.width + column);
    const Octet value = load_octet(op.projected.row(row) + stream_count * op.width + column);
    const auto dot = [](Octet a, Octet b) {
        return sum_of_block(add_products(a.high, b.high, add_products(a.low, b.low, 0)));
    };
    const float stream_squares = dot(x, x), key_squares = dot(key, key);
    const float weight = op.weight(stream_squares, key_squares, dot({x.low * gate.low, x.high * gate.high}, key));
    at<Octet>(own) = {multiply_add(weight, value.low, x.low), multiply_add(weight, value.high, x.high)};
}

}  // namespace

void run(const Queue& queue, const MergeStreams& op) {
    Arena arena(queue.scratch);
    const Merging merging{op, arena.take_rows(op.rows, op.out.width)};
    queue.check_fits("merge_streams", arena);
    queue.stream.launch(merge_columns, {{op.out.width / segment_width, op.rows}, merge_threads}, merging);
    ops::gpu::run(queue, Quantise{op.rows, merging.inputs, op.norm, op.epsilon, op.out});
}

void run(const Queue& queue, const AddEngram& op) {
    queue.stream.launch(add_to_stream, {{op.rows, stream_count}, op.width / octet_width}, op);
}

}  // namespace tandem::ops::deepseek::gpu
