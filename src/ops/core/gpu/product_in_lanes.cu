// out = W · x for float weights in the file's layout and float32 inputs, in the CPU's order: 16 lanes share a row,
// lane l adding weights l, l + 16, ... by fused multiply-add, and are then folded in halves.
//
// A step of few rows is limited by latency, so it has many small blocks that load a whole segment at once. A longer one
// is limited by the L1 cache, so each 16 lanes reuse their inputs for several weight rows.
#include "formats/quant/types.h"
#include "ops/core/checks.h"
#include "ops/core/gpu/products.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int lanes = 16;
constexpr int lane_groups = 8;     // of a block
constexpr int reused_outputs = 4;  // of a group, in a longer step
constexpr int most_decode_inputs = max_decode_rows * max_experts_used;

template <class T>
TANDEM_DEVICE float aligned_weight(const std::byte* row, int j) {
    using Bits = std::conditional_t<T::bytes == 4, uint32_t, uint16_t>;
    const Bits bits = reinterpret_cast<const Bits*>(row)[j];
    return T::value(reinterpret_cast<const uint8_t*>(&bits), 0);
}

// `Outputs` weight rows from `first_output`, times the first `Rows` rows of the batch.
template <class T, int Outputs, int Rows>
TANDEM_DEVICE void multiply_in_lanes(const Products& p, const Products::Part& part, const Batch& batch,
                                     int first_output) {
    constexpr int in_flight = Rows == 1 ? 2 * lanes : Outputs == 1 ? 8 : 4;
    const int inputs = p.segments * segment_width, lane = int(threadIdx.x) % lanes;
    const std::byte* weights[Outputs];
#pragma unroll
    for (int o = 0; o < Outputs; ++o)
        weights[o] =
            part.of(batch.expert) + (size_t(min(first_output + o, part.outputs - 1)) * inputs + lane) * T::bytes;
    const float* x[Rows];
#pragma unroll
    for (int i = 0; i < Rows; ++i)
        x[i] =
            reinterpret_cast<const float*>(p.input) + lane +
            size_t(p.first_segment(part, min(first_output, part.outputs - 1), p.output_row(batch, i))) * segment_width;

    float sums[Outputs][Rows] = {};
#pragma unroll in_flight
    for (int j = 0; j < inputs; j += lanes) {
#pragma unroll
        for (int o = 0; o < Outputs; ++o) {
            const float weight = aligned_weight<T>(weights[o], j);
#pragma unroll
            for (int i = 0; i < Rows; ++i) sums[o][i] = fmaf(weight, x[i][j], sums[o][i]);
        }
    }
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
        float* out = part.out.data + size_t(p.output_row(batch, i)) * part.out.stride + first_output;
#pragma unroll
        for (int o = 0; o < Outputs; ++o) {
#pragma unroll
            for (int partner = lanes / 2; partner > 0; partner /= 2) sums[o][i] += from_partner(sums[o][i], partner);
            if (lane == 0 && i < batch.count && first_output + o < part.outputs) out[o] = sums[o][i];
        }
    }
}

template <class T, int Outputs>
__global__ void __launch_bounds__(lane_groups* lanes, 1) product_in_lanes(const __grid_constant__ Products p) {
    release_next_kernel();
    const Products::Part& part = p.part_of(int(blockIdx.x));
    const int first_output = ((int(blockIdx.x) - part.first_block) * lane_groups + int(threadIdx.x) / lanes) * Outputs;
    if (Outputs == 1 && !p.routed() && first_output < part.outputs) {
        const int row_bytes = p.segments * segment_width * int(T::bytes);
        for (int offset = int(threadIdx.x) % lanes * cache_line; offset < row_bytes; offset += lanes * cache_line)
            prefetch_line(part.weights + size_t(first_output) * row_bytes + offset);
    }
    wait_for_inputs();
    const Batch batch = p.batch(int(blockIdx.y), gemv_batch);
    if (batch.count == 0) return;
    if constexpr (Outputs == 1)
        if (batch.count == 1) return multiply_in_lanes<T, 1, 1>(p, part, batch, first_output);
    multiply_in_lanes<T, Outputs, gemv_batch>(p, part, batch, first_output);
}

}  // namespace

int lanes_block_outputs(int rows) { return rows > most_decode_inputs ? lane_groups * reused_outputs : lane_groups; }

void launch_in_lanes(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    quant::with_type_among(quant::FloatTypes{}, type, [&]<class T>(T) {
        const auto kernel =
            products.block_outputs == lane_groups ? product_in_lanes<T, 1> : product_in_lanes<T, reused_outputs>;
        queue.stream.launch(kernel, {{products.blocks, batches}, lane_groups * lanes}, products);
    });
}

}  // namespace tandem::ops::gpu
