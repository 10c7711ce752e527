// V4.1's operations on whole rows of the streams. See MergeStreams and AddEngram for the formulas. A thread has eight
// adjacent columns, and a block has one row, or for Engram one stream of one row.
//
// Order: a new stream is post · y, and then a chain of fma over the old ones. The input is a chain over the new ones
// from zero. Sums over a row are in the order of the norm in store_activations.cuh.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/store_activations.cuh"
#include "ops/core/gpu/sublayer_output.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {
namespace {

// Updates four columns of the streams, and gives those of the input. Lane l holds coefficient l.
TANDEM_DEVICE float4 merge_columns(const MergeStreams& op, int row, int column, float coefficient) {
    const int width = op.out.width;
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
    return input;
}

// A thread's two vectors of a stream are 128 columns apart, so that a warp reads whole cache lines. Shared memory then
// brings eight adjacent columns of the input together.
__global__ void __launch_bounds__(1024) merge_row(const __grid_constant__ Announcing<MergeStreams> p) {
    extern __shared__ float4 inputs[];
    const MergeStreams& op = p.op;
    const int row = int(blockIdx.x), lane = lane_index(), column = int(threadIdx.x) * octet_width;
    begin_kernel();
    float coefficient = lane == 0 ? 1 : 0;
    if (op.coefficients != nullptr)
        coefficient = op.coefficients[row * coefficient_count + min(lane, coefficient_count - 1)];
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
        const int vector = (2 * warp_index() + half) * warp_size + lane;
        inputs[vector] = merge_columns(op, row, 4 * vector, coefficient);
    }
    const Octet norm = load_octet(op.norm + column);
    sync_warp();
    const Octet input{inputs[2 * threadIdx.x], inputs[2 * threadIdx.x + 1]};
    store_activations(op.out, row, column, normalise(input, norm, op.out.width, op.epsilon));
    announce(p.done);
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
    launch_announcing(queue, merge_row, {{op.rows}, op.out.width / octet_width, op.out.width * sizeof(float)}, op);
}

void run(const Queue& queue, const AddEngram& op) {
    queue.stream.launch(add_to_stream, {{op.rows, stream_count}, op.width / octet_width}, op);
}

}  // namespace tandem::ops::deepseek::gpu
