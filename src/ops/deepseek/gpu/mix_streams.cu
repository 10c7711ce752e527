// The hyper-connection, in two kernels. See MixStreams for the formula.
//
// 1. A block takes 128 columns of the four streams: it applies the finished sublayer to them, and leaves their share
//    of the 24 projections and of the sum of squares in shares[row][slice][32].
// 2. A block for each row makes the next input, while a second runs Sinkhorn. No product reads `mixing`, so the second
// block counts as finished before the rounds, which then run beside the next sublayer.
//
// WeighStreams is the first kernel without a finished sublayer, and then a warp for each row.
//
// Order: in a slice, a lane adds its four columns of streams 0 to 3, then the lanes join by a butterfly. Slices are
// added in ascending order.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/checks.h"
#include "ops/core/gpu/store_activations.cuh"
#include "ops/core/gpu/sublayer_output.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {
namespace {

static_assert(slice_columns == 4 * warp_size);
constexpr int mix_warps = 8;
constexpr int outputs_per_warp = 3;
constexpr int squares_slot = mix_warps * outputs_per_warp;

struct Mixing {
    MixStreams op;
    float* shares;
    int rows_per_block;
};

// Leaves the row's new streams in `x`, and returns this lane's squares.
TANDEM_DEVICE float update_streams(const MixStreams& op, int row, int column, float4 (*x)[warp_size]) {
    const int width = op.out.width;
    float* streams = op.streams + size_t(row) * stream_count * width + column;
    float4 old[stream_count];
#pragma unroll
    for (int i = 0; i < stream_count; ++i) old[i] = at<float4>(streams + i * width);
    const bool finished = op.finished.exists();
    const float mixing = finished && lane_index() < mixing_width ? op.mixing[row * mixing_width + lane_index()] : 0;
    const float4 y = finished ? sublayer_output(op.finished, row, width, column) : float4{};

    float squares = 0;
#pragma unroll
    for (int j = 0; j < stream_count; ++j) {
        float4 mixed = old[j];
        if (finished) {
            mixed = y * from_lane(mixing, j);
#pragma unroll
            for (int i = 0; i < stream_count; ++i)
                mixed = multiply_add(from_lane(mixing, stream_count * (i + 1) + j), old[i], mixed);
            at<float4>(streams + j * width) = mixed;
        }
        x[j][lane_index()] = mixed;
        squares = add_products(mixed, mixed, squares);
    }
    return squares;
}

__global__ void __launch_bounds__(mix_warps* warp_size, 2) update_and_project(const Mixing p) {
    __shared__ float4 x[mix_warps][stream_count][warp_size];
    const MixStreams& op = p.op;
    const int lane = lane_index(), warp = warp_index();
    const int column = int(blockIdx.x) * slice_columns + 4 * lane;
    release_next_kernel();
    float4 weights[outputs_per_warp][stream_count];
#pragma unroll
    for (int o = 0; o < outputs_per_warp; ++o) {
        const int output = min(warp * outputs_per_warp + o, op.weights.outputs - 1);
#pragma unroll
        for (int i = 0; i < stream_count; ++i)
            weights[o][i] = at<float4>(op.weights.projection + (output * stream_count + i) * op.out.width + column);
    }
    wait_for_inputs();

    const auto shares_of = [&](int row) { return p.shares + (size_t(row) * gridDim.x + blockIdx.x) * warp_size; };
    const int end = min(op.rows, int(blockIdx.y + 1) * p.rows_per_block);
    for (int first = int(blockIdx.y) * p.rows_per_block; first < end; first += mix_warps) {
        if (first + warp < end) {
            const float squares = sum_of_lanes(update_streams(op, first + warp, column, x[warp]));
            if (lane >= squares_slot) shares_of(first + warp)[lane] = squares;
        }
        __syncthreads();
#pragma unroll 2
        for (int r = 0; r < min(mix_warps, end - first); ++r) {
            float mine = 0;
#pragma unroll
            for (int o = 0; o < outputs_per_warp; ++o) {
                float sum = 0;
#pragma unroll
                for (int i = 0; i < stream_count; ++i) sum = add_products(weights[o][i], x[r][i][lane], sum);
                sum = sum_of_lanes(sum);
                if (lane == o) mine = sum;
            }
            if (lane < outputs_per_warp) shares_of(first + r)[warp * outputs_per_warp + lane] = mine;
        }
        __syncthreads();
    }
}

// Lanes 8 to 23 hold the 4 × 4 matrix, four adjacent lanes a row.
TANDEM_DEVICE float sinkhorn(float logit, const MixStreams& op) {
    float c = from_lane(logit, 2 * stream_count + lane_index() % 16);
    c = exponential(c - max_of_lanes<4>(c));
    c = c / sum_of_lanes<4>(c) + op.mix_epsilon;
    for (int round = 0; round < op.sinkhorn_rounds; ++round) {
        if (round > 0) c = device_divide(c, sum_of_lanes<4>(c) + op.mix_epsilon);
        const float two_rows = c + from_partner(c, 4);
        c = device_divide(c, two_rows + from_partner(two_rows, 8) + op.mix_epsilon);
    }
    return from_lane(c, lane_index() - 2 * stream_count);
}

__global__ void __launch_bounds__(1024) collapse_streams(const Announcing<Mixing> announcing) {
    const Mixing& p = announcing.op;
    const MixStreams& op = p.op;
    const int row = int(blockIdx.x), lane = lane_index(), width = op.out.width;
    const int column = int(threadIdx.x) * octet_width;
    const bool makes_input = blockIdx.y == 0;
    release_next_kernel();
    const int output = min(lane, op.weights.outputs - 1);
    const float base = op.weights.base[output];
    const float scale = op.weights.scale[min(output / stream_count, 2)];
    const Octet norm = load_octet(op.weights.norm + column);
    wait_for_inputs();

    // The shares go through shared memory. Otherwise each warp's loads would be serial.
    __shared__ __align__(8) float shares[max_norm_width / slice_columns * warp_size];
    const int slices = width / slice_columns, own_shares = 2 * int(threadIdx.x);
    const float2 loaded = at<float2>(p.shares + size_t(row) * slices * warp_size + own_shares);
    Octet streams[stream_count];
#pragma unroll
    for (int i = 0; i < stream_count; ++i)
        streams[i] = load_octet(op.streams + (size_t(row) * stream_count + i) * width + column);
    at<float2>(shares + own_shares) = loaded;
    __syncthreads();
    if (!makes_input && warp_index() > 0) return;
    float sum = 0;
#pragma unroll 8
    for (int slice = 0; slice < slices; ++slice) sum += shares[slice * warp_size + lane];
    const float factor = inverse_rms(from_lane(sum, squares_slot), stream_count * width, op.norm_epsilon);
    const float logit = fmaf(scale, sum * factor, base);
    const float gate = sigmoid(logit);

    if (makes_input) {
        Octet x{}, total{};
#pragma unroll
        for (int i = 0; i < stream_count; ++i) {
            const Octet& stream = streams[i];
            const float pre = from_lane(gate, i) + op.mix_epsilon;
            x = {multiply_add(pre, stream.low, x.low), multiply_add(pre, stream.high, x.high)};
            total = {total.low + stream.low, total.high + stream.high};
        }
        if (op.taps.collapsed.data != nullptr) at<Octet>(op.taps.collapsed.row(row) + column) = x;
        if (float* mean = op.taps.mean_of(row)) at<Octet>(mean + column) = {total.low * 0.25F, total.high * 0.25F};
        store_activations(op.out, row, column, normalise(x, norm, width, op.norm_epsilon));
        announce(announcing.done);
    } else {
        announce(announcing.done);
        const float c = sinkhorn(logit, op);
        if (lane >= stream_count && lane < stream_count + mixing_width)
            op.mixing[row * mixing_width + lane - stream_count] = lane < 2 * stream_count ? 2 * gate : c;
    }
}

// `op.mixing` has room for pre too.
__global__ void __launch_bounds__(warp_size) weigh_row(const Mixing p) {
    const MixStreams& op = p.op;
    const int row = int(blockIdx.x), lane = lane_index(), slices = op.out.width / slice_columns;
    release_next_kernel();
    const int output = min(lane, coefficient_count - 1);
    const float base = op.weights.base[output], scale = op.weights.scale[min(output / stream_count, 2)];
    wait_for_inputs();
    float sum = 0;
#pragma unroll 20
    for (int slice = 0; slice < slices; ++slice) sum += p.shares[(size_t(row) * slices + slice) * warp_size + lane];
    const float factor = inverse_rms(from_lane(sum, squares_slot), stream_count * op.out.width, op.norm_epsilon);
    const float logit = fmaf(scale, sum * factor, base), gate = sigmoid(logit), c = sinkhorn(logit, op);
    if (lane < coefficient_count)
        op.mixing[row * coefficient_count + lane] = lane < stream_count       ? gate + op.mix_epsilon
                                                    : lane < 2 * stream_count ? 2 * gate
                                                                              : c;
}

Mixing launch_projection(const Queue& queue, const MixStreams& op) {
    Arena arena(queue.scratch);
    const int width = op.out.width;
    // A block walks its rows eight at a time, so a decode step is faster with more blocks.
    const int rows_per_block = op.rows <= max_decode_rows ? mix_warps : queue.tiles.mix_rows;
    const Mixing parameters{op, take_shares(arena, op.rows, width), rows_per_block};
    queue.check_fits("mix_streams", arena);
    queue.stream.launch(update_and_project,
                        {{width / slice_columns, divide_up(op.rows, parameters.rows_per_block)}, mix_warps * warp_size},
                        parameters);
    return parameters;
}

}  // namespace

void run(const Queue& queue, const MixStreams& op) {
    const Mixing parameters = launch_projection(queue, op);
    launch_announcing(queue, collapse_streams,
                      {{op.rows, op.weights.outputs > stream_count ? 2 : 1}, op.out.width / octet_width}, parameters);
}

// Without a finished sublayer, the streams are only read.
void run(const Queue& queue, const WeighStreams& op) {
    const MixStreams unchanged{op.rows,         const_cast<float*>(op.streams),
                               op.coefficients, {},
                               op.weights,      op.norm_epsilon,
                               op.mix_epsilon,  op.sinkhorn_rounds,
                               {op.width}};
    const Mixing parameters = launch_projection(queue, unchanged);
    queue.stream.launch(weigh_row, {{op.rows}, warp_size}, parameters);
}

}  // namespace tandem::ops::deepseek::gpu
