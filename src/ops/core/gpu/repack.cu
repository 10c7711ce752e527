// Repacks rows of the file into the tiles of tiles.cuh. A warp makes one tile.
#include "ops/core/gpu/tile_types.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int pack_warps = 4;

struct Packing {
    const uint16_t* from;
    std::byte* to;
    int rows, segments, tiles;
    int row_units;  // of a segment
    const int32_t* experts = nullptr;
    int expert_tiles = 0;

    TANDEM_DEVICE bool has(int tile) const {
        return tile < tiles && (experts == nullptr || experts[tile / expert_tiles] != no_expert);
    }
};

// Rows beyond the matrix repeat its last. Their results are never stored.
TANDEM_DEVICE void gather_rows(const Packing& p, int tile, int row_units, uint16_t* to) {
#pragma unroll 8
    for (int i = lane_index(); i < tile_rows * row_units; i += warp_size) {
        const int row = min(tile / p.segments * tile_rows + i / row_units, p.rows - 1);
        to[i] = p.from[(size_t(row) * p.segments + tile % p.segments) * row_units + i % row_units];
    }
}

__global__ void __launch_bounds__(pack_warps* warp_size) gather_general_tiles(const Packing p) {
    begin_kernel();
    const int tile = int(blockIdx.x) * pack_warps + warp_index();
    if (p.has(tile))
        gather_rows(p, tile, p.row_units, reinterpret_cast<uint16_t*>(p.to) + size_t(tile) * tile_rows * p.row_units);
}

template <class T>
__global__ void __launch_bounds__(pack_warps* warp_size) pack_tiles(const Packing p) {
    constexpr int row_units = tile_bytes<T> / tile_rows / 2;
    // Packing reads single bytes all over the tile, which is many times faster from shared memory.
    __shared__ __align__(16) uint16_t staged[pack_warps][tile_rows * row_units];
    begin_kernel();
    const int tile = int(blockIdx.x) * pack_warps + warp_index();
    if (!p.has(tile)) return;
    uint16_t* own = staged[warp_index()];
    gather_rows(p, tile, row_units, own);
    sync_warp();
    const auto row_of = [&](int row) { return reinterpret_cast<const uint8_t*>(own + row * row_units); };
    const RowPair rows = {row_of(lane_index() / 4 * 2), row_of(lane_index() / 4 * 2 + 1)};
    Tile<T>::pack(rows, p.to + size_t(tile) * tile_bytes<T>);
}

Packing packing_of(gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to) {
    const int segments = inputs / segment_width;
    return {reinterpret_cast<const uint16_t*>(from), to, rows, segments, divide_up(rows, tile_rows) * segments,
            tile_bytes_of(type) / tile_rows / 2};
}

void launch_packing(const Stream& stream, gguf::TensorType type, const Packing& packing) {
    auto* kernel = gather_general_tiles;
    quant::with_type_among(PackedTypes{}, type, [&]<class T>(T) { kernel = pack_tiles<T>; });
    stream.launch(kernel, {{divide_up(packing.tiles, pack_warps)}, pack_warps * warp_size}, packing);
}

}  // namespace

void repack(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to) {
    launch_packing(stream, type, packing_of(type, inputs, rows, from, to));
}

void repack_present(const Stream& stream, const Matrix& matrices, const int32_t* experts, std::byte* to) {
    Packing packing = packing_of(matrices.type, matrices.inputs, matrices.count * matrices.outputs, matrices.data, to);
    packing.experts = experts;
    packing.expert_tiles = packing.tiles / matrices.count;
    launch_packing(stream, matrices.type, packing);
}

}  // namespace tandem::ops::gpu
