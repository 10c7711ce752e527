// out = W · x for the approximate modes of prefill: the tiles are expanded to rows of binary16, which the vendor's
// library multiplies. Scaling each 32 weights holds the exact kernel to about a third of the library's rate.
#include "ops/core/gpu/library_gemm.h"
#include "ops/core/gpu/tile_types.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int expansion_warps = 8;
// Below this, expanding the weights costs more than the faster product saves.
constexpr int least_rows = 256;

struct Expansion {
    const std::byte* tiles;
    uint16_t* rows;
    int segments, tile_count;
    gguf::TensorType type;
};

TANDEM_DEVICE uint2 scaled_as_halves(uint32_t codes, float scale) {
    const auto pair = [&](uint32_t word) {
        return pack_halves(float(int8_t(word)) * scale, float(int8_t(word >> 8)) * scale);
    };
    return {pair(codes), pair(codes >> 16)};
}

// Each gives the lane's weights of a half or a group, for row 2g + `odd`.
TANDEM_DEVICE uint2 as_halves(const WholeHalves& weights, int half, bool odd) {
    const int2 scales = weights.group_scales[half];
    return odd ? scaled_as_halves(weights.codes[half].y, weights.scale.y * float(scales.y))
               : scaled_as_halves(weights.codes[half].x, weights.scale.x * float(scales.x));
}

TANDEM_DEVICE uint4 as_halves(const ScaledBlocks& weights, int group, bool odd) {
    const uint4 codes = weights.codes[group];
    const float scale = odd ? weights.scales[group].y : weights.scales[group].x;
    const uint2 low = scaled_as_halves(odd ? codes.y : codes.x, scale),
                high = scaled_as_halves(odd ? codes.w : codes.z, scale);
    return {low.x, low.y, high.x, high.y};
}

TANDEM_DEVICE uint4 as_halves(const FloatBlock<quant::F16>& weights, int group, bool odd) {
    const uint4 low = weights.values[2 * group], high = weights.values[2 * group + 1];
    return odd ? uint4{low.y, low.w, high.y, high.w} : uint4{low.x, low.z, high.x, high.z};
}

template <class T>
__global__ void __launch_bounds__(expansion_warps* warp_size) expand_tiles(const Expansion p) {
    __shared__ typename Tile<T>::Table table;
    table.fill({p.type, tile_bytes<T>});
    begin_kernel();
    const int tile = int(blockIdx.x) * expansion_warps + warp_index();
    if (tile >= p.tile_count) return;
    const auto weights = Tile<T>::unpack(Tile<T>::load(GlobalTile{p.tiles + size_t(tile) * tile_bytes<T>}), table);
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
        const size_t row = tile / p.segments * tile_rows + lane_index() / 4 * 2 + odd;
        uint16_t* to = p.rows + (row * p.segments + tile % p.segments) * segment_width;
        const int t = lane_index() % 4;
        if constexpr (has_halves<T>) {
#pragma unroll
            for (int half = 0; half < halves_per_segment; ++half)
                at<uint2>(to + 16 * half + 4 * t) = as_halves(weights, half, odd != 0);
        } else {
#pragma unroll
            for (int group = 0; group < groups_per_segment; ++group)
                at<uint4>(to + 32 * group + 8 * t) = as_halves(weights, group, odd != 0);
        }
    }
}

// Chooses the kernel for a type that `expands` names.
auto expansion_for(gguf::TensorType type) -> void (*)(Expansion) {
    switch (type) {
        case gguf::TensorType::F16: return expand_tiles<quant::F16>;
        case gguf::TensorType::Q6_K: return expand_tiles<quant::Q6_K>;
        case gguf::TensorType::ROCMFP4_FAST: return expand_tiles<quant::MXFP4>;
        default: return expand_tiles<quant::Q8_0>;
    }
}

}  // namespace

void run_approximately(const Queue& queue, const LibraryGemm& library, const Multiply& op) {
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
        queue.stream.launch(expansion_for(matrix.type),
                            {{divide_up(tiles, expansion_warps)}, expansion_warps * warp_size},
                            Expansion{matrix.data, buffers.weights, segments, tiles, matrix.type});
        library.run(queue.stream, {buffers.weights, op.input.half_values, product.out, op.rows, matrix.inputs,
                                   matrix.outputs / product.groups, product.groups, buffers.workspace});
    }
    run(queue, Multiply{op.rows, op.input, {exact, exact_count}});
    if (op.rounded.width > 0) run(queue, op.rounding());
}

}  // namespace tandem::ops::gpu
