// out = W · x for float weights in the file's layout and float32 inputs, in the CPU's order: 16 lanes share a row,
// lane l adding weights l, l + 16, ... by fused multiply-add, and are then folded in halves.
//
// A small product is limited by latency, so a thread is one lane of one weight row. A large one is limited by the L1
// cache, so a thread is two adjacent lanes of four weight rows, and uses each load many times.
#include "formats/quant/types.h"
#include "ops/core/checks.h"
#include "ops/core/gpu/products.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int lanes = 16;
constexpr int lane_threads = 128;

// What a thread takes: `Lanes` adjacent lanes of `Outputs` weight rows.
template <int Lanes, int Outputs>
struct LaneShare {
    static constexpr int own_lanes = Lanes, outputs = Outputs;
    static constexpr int sharers = lanes / Lanes;  // threads with the same weight rows
    static constexpr int block_outputs = lane_threads / sharers * Outputs;
};
using SmallShare = LaneShare<1, 1>;
using LargeShare = LaneShare<2, 4>;

struct InLanes : Products {
    int batch_rows;  // of a dense product
};

// Adjacent values that one instruction loads.
template <class Value, int Count>
struct alignas(Count * sizeof(Value)) Adjacent {
    Value at[Count];
};

template <class T, class Bits>
TANDEM_DEVICE float weight_of(Bits bits) {
    if constexpr (std::is_same_v<T, quant::F16>)
        return unpack_halves(bits).x;
    else
        return T::value(reinterpret_cast<const uint8_t*>(&bits), 0);
}

// The sum of all 16 lanes: between threads while the distance spans them, and then within each thread.
template <int Lanes>
TANDEM_DEVICE float fold_lanes(float (&sums)[Lanes]) {
#pragma unroll
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
#pragma unroll
        for (int l = 0; l < Lanes; ++l) {
            if (distance >= Lanes)
                sums[l] += from_partner(sums[l], distance / Lanes);
            else if (l < distance)
                sums[l] += sums[l + distance];
        }
    }
    return sums[0];
}

// The thread's weight rows from `first_output`, times the first `Rows` rows of the batch.
template <class T, class Share, int Rows>
TANDEM_DEVICE void multiply_in_lanes(const Products& p, const Products::Part& part, const Batch& batch,
                                     int first_output) {
    using Weights = Adjacent<std::conditional_t<T::bytes == 4, uint32_t, uint16_t>, Share::own_lanes>;
    using Inputs = Adjacent<float, Share::own_lanes>;
    constexpr int in_flight = Rows == 1 ? 32 : Share::outputs == 1 ? 8 : 2;
    const int row_loads = p.segments * segment_width / Share::own_lanes, sharer = int(threadIdx.x) % Share::sharers;
    const auto weight_row = [&](int o) { return min(first_output + o, part.outputs - 1); };
    const Weights* weights[Share::outputs];
#pragma unroll
    for (int o = 0; o < Share::outputs; ++o)
        weights[o] = &at<Weights>(part.of(batch.expert)) + size_t(weight_row(o)) * row_loads + sharer;
    const Inputs* inputs[Rows];
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
        const size_t segment = p.first_segment(part, weight_row(0), p.output_row(batch, i));
        inputs[i] = &at<Inputs>(p.input + segment * segment_width * sizeof(float)) + sharer;
    }

    float sums[Share::outputs][Rows][Share::own_lanes] = {};
#pragma unroll in_flight
    for (int j = 0; j < row_loads; j += Share::sharers) {
        Weights stored[Share::outputs];
#pragma unroll
        for (int o = 0; o < Share::outputs; ++o) stored[o] = weights[o][j];
#pragma unroll
        for (int i = 0; i < Rows; ++i) {
            const Inputs x = inputs[i][j];
#pragma unroll
            for (int k = 0; k < Share::outputs * Share::own_lanes; ++k) {
                const int o = k / Share::own_lanes, l = k % Share::own_lanes;
                sums[o][i][l] = fmaf(weight_of<T>(stored[o].at[l]), x.at[l], sums[o][i][l]);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
        float* out = part.out.data + size_t(p.output_row(batch, i)) * part.out.stride + first_output;
#pragma unroll
        for (int o = 0; o < Share::outputs; ++o) {
            const float sum = fold_lanes(sums[o][i]);
            if (sharer == 0 && i < batch.count && first_output + o < part.outputs) out[o] = sum;
        }
    }
}

template <class T, class Share>
__global__ void __launch_bounds__(lane_threads, 1) product_in_lanes(const __grid_constant__ InLanes p) {
    constexpr bool small = std::is_same_v<Share, SmallShare>;
    release_next_kernel();
    const Products::Part& part = p.part_of(int(blockIdx.x));
    const int first_output = (int(blockIdx.x) - part.first_block) * Share::block_outputs +
                             int(threadIdx.x) / Share::sharers * Share::outputs;
    if (small && !p.routed() && blockIdx.y == 0 && first_output < part.outputs) {
        const int row_bytes = p.segments * segment_width * int(T::bytes);
        for (int offset = int(threadIdx.x) % lanes * cache_line; offset < row_bytes; offset += lanes * cache_line)
            prefetch_line(part.weights + size_t(first_output) * row_bytes + offset);
    }
    wait_for_inputs();
    const Batch batch = p.batch(int(blockIdx.y), p.batch_rows);
    if (batch.count == 0 || from_lane(first_output, 0) >= part.outputs) return;
    if constexpr (small)
        if (batch.count == 1) return multiply_in_lanes<T, Share, 1>(p, part, batch, first_output);
    multiply_in_lanes<T, Share, gemv_batch>(p, part, batch, first_output);
}

}  // namespace

int lanes_block_outputs(const Queue& queue, const Products& products, int batches) {
    int outputs = 0;
    for (const Products::Part& part : std::span(products.parts, products.part_count)) outputs += part.outputs;
    const int large_blocks = divide_up(outputs, LargeShare::block_outputs) * batches;
    // A decode step has many batches of routes too, but of about one row each.
    const bool large =
        products.rows > most_unsorted_routes && large_blocks >= 2 * queue.device.capabilities().multiprocessors;
    return large ? LargeShare::block_outputs : SmallShare::block_outputs;
}

void launch_in_lanes(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    const bool small = products.block_outputs == SmallShare::block_outputs;
    // While the device has room, each row gets blocks of its own, and reads the weights again from the L2 cache.
    const bool by_row = small && !products.routed() &&
                        products.blocks * products.rows <= 2 * queue.device.capabilities().multiprocessors;
    const InLanes p{products, by_row ? 1 : gemv_batch};
    quant::with_type_among(quant::FloatTypes{}, type, [&]<class T>(T) {
        queue.stream.launch(small ? product_in_lanes<T, SmallShare> : product_in_lanes<T, LargeShare>,
                            {{products.blocks, by_row ? products.rows : batches}, lane_threads}, p);
    });
}

}  // namespace tandem::ops::gpu
