// Converts tiles back into rows of the file, for an expert that leaves the GPU. A block restores one tile.
//
// Apart from running parities, packing only moves a tile's bits, so no type needs an inverse of its own. Sixteen probes
// are packed once, in which bit i of probe k is bit k of i. Each packed bit then spells out where it came from.
#include "ops/core/gpu/tile_types.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int restore_threads = 256;
constexpr int probes = 16;

using QuantisedTypes = decltype(quant::TunedTypes{} + quant::GeneralTypes{});

// The sizes of the tiles of the types before this one, or of all.
constexpr int bytes_before(gguf::TensorType type) {
    int bytes = 0;
    for (const gguf::TensorType earlier : QuantisedTypes::ids) {
        if (earlier == type) break;
        bytes += tile_bytes_of(earlier);
    }
    return bytes;
}

constexpr int largest_tile = tile_bytes<quant::Q8_0>;
static_assert(8 * largest_tile <= 1 << probes);

// For each type, and each bit of a tile's rows in the file's layout, its place in the packed tile.
__device__ uint4 bit_places[bytes_before(gguf::TensorType::F32)];

struct Tiles {
    const std::byte* from;
    std::byte* to;
    int segments, bytes, first_place;
    int parities_plane;  // or `bytes` if the type has none

    // Word `index` of a tile, with plain signs in place of their running parities.
    TANDEM_DEVICE uint32_t moved_bits(int tile, int index) const {
        const auto word = at<uint32_t>(from + size_t(tile) * bytes + 4 * index);
        const bool has_parities = unsigned(4 * index - parities_plane) < warp_size * sizeof(uint4);
        return has_parities ? (eight_signs(word) & seven_nibbles) | (word & ~seven_nibbles) : word;
    }
};

Tiles tiles_of(gguf::TensorType type, const std::byte* from, std::byte* to, int segments = 1) {
    Tiles tiles{from, to, segments, tile_bytes_of(type), bytes_before(type), tile_bytes_of(type)};
    with_product_type(type, [&]<class T>(T) {
        if constexpr (has_parities_plane<T>) tiles.parities_plane = Tile<T>::parities_plane;
    });
    return tiles;
}

__global__ void write_probes(const Tiles p) {
    begin_kernel();
    for (int byte = int(threadIdx.x); byte < p.bytes; byte += restore_threads) {
        int value = 0;
        for (int bit = 0; bit < 8; ++bit) value |= ((8 * byte + bit) >> blockIdx.x & 1) << bit;
        p.to[blockIdx.x * p.bytes + byte] = std::byte(value);
    }
}

__global__ void read_probes(const Tiles p) {
    begin_kernel();
    const int place = int(blockIdx.x * blockDim.x + threadIdx.x);
    if (place >= 8 * p.bytes) return;
    int origin = 0;
    for (int probe = 0; probe < probes; ++probe)
        origin |= int(p.moved_bits(probe, place / 32) >> place % 32 & 1) << probe;
    reinterpret_cast<uint16_t*>(bit_places + p.first_place)[origin] = uint16_t(place);
}

__global__ void __launch_bounds__(restore_threads) restore_tiles(const Tiles p) {
    constexpr int row_threads = restore_threads / tile_rows;
    __shared__ uint32_t packed[largest_tile / 4];
    begin_kernel();
    const int tile = int(blockIdx.x), row_bytes = p.bytes / tile_rows, row = int(threadIdx.x) / row_threads;
    for (int i = int(threadIdx.x); i < p.bytes / 4; i += restore_threads) packed[i] = p.moved_bits(tile, i);
    __syncthreads();
    std::byte* to = p.to + (size_t(tile / p.segments * tile_rows + row) * p.segments + tile % p.segments) * row_bytes;
    for (int byte = int(threadIdx.x) % row_threads; byte < row_bytes; byte += row_threads) {
        const uint4 places = bit_places[p.first_place + row * row_bytes + byte];
        uint32_t value = 0;
#pragma unroll
        for (int bit = 0; bit < 8; ++bit) {
            const uint32_t place = word_of(&places, bit / 2) >> (16 * (bit % 2)) & 0xffff;
            value |= (packed[place / 32] >> place % 32 & 1) << bit;
        }
        to[byte] = std::byte(value);
    }
}

}  // namespace

void prepare_restore(const Queue& queue, gguf::TensorType type) {
    if (!is_tiled(type, Use::Experts)) return;
    const int bytes = tile_bytes_of(type);
    Arena arena(queue.scratch);
    std::byte* rows = arena.take(probes * bytes);
    std::byte* tiles = arena.take(probes * bytes);
    queue.check_fits("restore", arena);
    queue.stream.launch(write_probes, {{probes}, restore_threads}, tiles_of(type, nullptr, rows));
    repack(queue.stream, type, segment_width, probes * tile_rows, rows, tiles);
    queue.stream.launch(read_probes, {{divide_up(8 * bytes, restore_threads)}, restore_threads},
                        tiles_of(type, tiles, nullptr));
}

void restore(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to) {
    const int segments = inputs / segment_width;
    stream.launch(restore_tiles, {{rows / tile_rows * segments}, restore_threads}, tiles_of(type, from, to, segments));
}

}  // namespace tandem::ops::gpu
