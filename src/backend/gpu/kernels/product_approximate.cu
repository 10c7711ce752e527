// out = W · x for the approximate modes of prefill: the tiles are expanded to rows of binary16, which the vendor's
// library multiplies. Scaling each 32 weights holds the exact kernel to about a third of the library's rate.
#include "backend/gpu/kernels/tiles.cuh"
#include "backend/gpu/library_product.h"

namespace tandem::backend::gpu {
namespace {

constexpr int expansion_warps = 8;
// Below this, expanding the weights costs more than the faster product saves.
constexpr int least_rows = 256;

struct Expansion {
    const std::byte* tiles;
    uint16_t* rows;
    int segments, tile_count;
};

// Both give the lane's eight weights of a group, for row 2g + `odd`.
TANDEM_DEVICE uint4 as_halves(const ScaledBlocks& weights, int group, bool odd) {
    const uint4 codes = weights.codes[group];
    const float scale = odd ? weights.scales[group].y : weights.scales[group].x;
    const auto pair = [&](uint32_t word) {
        return pack_halves(float(int8_t(word)) * scale, float(int8_t(word >> 8)) * scale);
    };
    const uint32_t low = odd ? codes.y : codes.x, high = odd ? codes.w : codes.z;
    return {pair(low), pair(low >> 16), pair(high), pair(high >> 16)};
}

TANDEM_DEVICE uint4 as_halves(const FloatBlock<quant::F16>& weights, int group, bool odd) {
    const uint4 low = weights.values[2 * group], high = weights.values[2 * group + 1];
    return odd ? uint4{low.y, low.w, high.y, high.w} : uint4{low.x, low.z, high.x, high.z};
}

template <class T>
__global__ void __launch_bounds__(expansion_warps* warp_size) expand_tiles(const Expansion p) {
    begin_kernel();
    const int tile = int(blockIdx.x) * expansion_warps + warp_index();
    if (tile >= p.tile_count) return;
    const auto weights = Tile<T>::unpack(Tile<T>::load(p.tiles + size_t(tile) * tile_bytes<T>), {});
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
        const size_t row = tile / p.segments * tile_rows + lane_index() / 4 * 2 + odd;
        uint16_t* to = p.rows + (row * p.segments + tile % p.segments) * segment_width + 8 * (lane_index() % 4);
#pragma unroll
        for (int group = 0; group < groups_per_segment; ++group)
            at<uint4>(to + 32 * group) = as_halves(weights, group, odd != 0);
    }
}

}  // namespace

void run_approximately(const Queue& queue, const LibraryProduct& library, const Multiply& op) {
    Product exact[max_products];
    size_t exact_count = 0;
    for (const Product& product : op.products) {
        const Matrix& matrix = product.matrix;
        if (op.rows < least_rows || !expands(matrix.type)) {
            exact[exact_count++] = product;
            continue;
        }
        Arena arena(queue.scratch);
        const ExpansionBuffers buffers(arena, size_t(matrix.inputs) * matrix.outputs);
        queue.check_fits("multiply", arena);
        const int segments = matrix.inputs / segment_width, tiles = divide_up(matrix.outputs, tile_rows) * segments;
        queue.stream.launch(matrix.type == gguf::TensorType::F16 ? expand_tiles<quant::F16> : expand_tiles<quant::Q8_0>,
                            {{divide_up(tiles, expansion_warps)}, expansion_warps * warp_size},
                            Expansion{matrix.data, buffers.weights, segments, tiles});
        library.run(queue.stream, {buffers.weights, op.input.half_values, product.out, op.rows, matrix.inputs,
                                   matrix.outputs / product.groups, product.groups, buffers.workspace});
    }
    run(queue, Multiply{op.rows, op.input, {exact, exact_count}});
}

}  // namespace tandem::backend::gpu
