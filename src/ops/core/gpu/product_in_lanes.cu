// out = W · x for float weights in the file's layout and float32 inputs, in the CPU's order: 16 lanes share a row,
// lane l adding weights l, l + 16, ... by fused multiply-add, and are then folded in halves.
#include "formats/quant/types.h"
#include "ops/core/gpu/products.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int lanes = 16;

template <class T>
TANDEM_DEVICE float aligned_weight(const std::byte* row, int j) {
    using Bits = std::conditional_t<T::bytes == 4, uint32_t, uint16_t>;
    const Bits bits = reinterpret_cast<const Bits*>(row)[j];
    return T::value(reinterpret_cast<const uint8_t*>(&bits), 0);
}

template <class T>
__global__ void __launch_bounds__(tile_rows* lanes) product_in_lanes(const __grid_constant__ Products p) {
    begin_kernel();
    const Batch batch = p.batch(int(blockIdx.y), narrow_batch);
    if (batch.count == 0) return;
    const Products::Part& part = p.part_of(int(blockIdx.x));
    const int output = (int(blockIdx.x) - part.first_block) * tile_rows + int(threadIdx.x) / lanes;
    const int weight_row = min(output, part.outputs - 1), inputs = p.segments * segment_width;
    const std::byte* weights = part.of(batch.expert) + size_t(weight_row) * inputs * T::bytes;

    const float* x[narrow_batch];
#pragma unroll
    for (int i = 0; i < narrow_batch; ++i)
        x[i] = reinterpret_cast<const float*>(p.input) +
               size_t(p.first_segment(part, weight_row, p.output_row(batch, i))) * segment_width;
    float sums[narrow_batch] = {};
#pragma unroll 8
    for (int j = int(threadIdx.x) % lanes; j < inputs; j += lanes) {
        const float weight = aligned_weight<T>(weights, j);
#pragma unroll
        for (int i = 0; i < narrow_batch; ++i)
            if (i < batch.count) sums[i] = fmaf(weight, x[i][j], sums[i]);
    }
#pragma unroll
    for (int i = 0; i < narrow_batch; ++i) {
#pragma unroll
        for (int partner = lanes / 2; partner > 0; partner /= 2) sums[i] += from_partner(sums[i], partner);
        if (threadIdx.x % lanes == 0 && i < batch.count && output < part.outputs)
            part.out.data[size_t(p.output_row(batch, i)) * part.out.stride + output] = sums[i];
    }
}

}  // namespace

void launch_in_lanes(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    quant::with_type_among(quant::FloatTypes{}, type, [&]<class T>(T) {
        queue.stream.launch(product_in_lanes<T>, {{products.blocks, batches}, tile_rows * lanes}, products);
    });
}

}  // namespace tandem::ops::gpu
