// Turns tiles back into rows of the file, for an expert that leaves the GPU. A block restores one tile.
//
// Packing only moves a tile's bits, so no type needs an inverse of its own. Sixteen probes are packed once, in which
// bit i of probe k is bit k of i. Each packed bit then spells out where it came from.
#include "backend/gpu/kernels/tiles.cuh"

namespace tandem::backend::gpu {
namespace {

constexpr int restore_threads = 256;
constexpr int probes = 16;

// For each bit of a tile's rows in the file's layout, its place in the packed tile.
template <class T>
__device__ uint4 bit_places[tile_bytes<T>];

struct Tiles {
    const std::byte* from;
    std::byte* to;
    int segments;
};

template <class T>
__global__ void write_probes(const Tiles p) {
    begin_kernel();
    for (int byte = int(threadIdx.x); byte < tile_bytes<T>; byte += restore_threads) {
        int value = 0;
        for (int bit = 0; bit < 8; ++bit) value |= ((8 * byte + bit) >> blockIdx.x & 1) << bit;
        p.to[blockIdx.x * tile_bytes<T> + byte] = std::byte(value);
    }
}

template <class T>
__global__ void read_probes(const Tiles p) {
    static_assert(8 * tile_bytes<T> <= 1 << probes);
    begin_kernel();
    const int place = int(blockIdx.x * blockDim.x + threadIdx.x);
    if (place >= 8 * tile_bytes<T>) return;
    int origin = 0;
    for (int probe = 0; probe < probes; ++probe)
        origin |= (int(p.from[probe * tile_bytes<T> + place / 8]) >> place % 8 & 1) << probe;
    reinterpret_cast<uint16_t*>(bit_places<T>)[origin] = uint16_t(place);
}

template <class T>
__global__ void __launch_bounds__(restore_threads) restore_tiles(const Tiles p) {
    constexpr int row_bytes = tile_bytes<T> / tile_rows;
    __shared__ uint32_t packed[tile_bytes<T> / 4];
    begin_kernel();
    const size_t tile = blockIdx.x;
    for (int i = int(threadIdx.x); i < tile_bytes<T> / 4; i += restore_threads)
        packed[i] = at<uint32_t>(p.from + tile * tile_bytes<T> + 4 * i);
    __syncthreads();
    for (int byte = int(threadIdx.x); byte < tile_bytes<T>; byte += restore_threads) {
        const uint4 places = bit_places<T>[byte];
        uint32_t value = 0;
#pragma unroll
        for (int bit = 0; bit < 8; ++bit) {
            const uint32_t place = word_of(&places, bit / 2) >> (16 * (bit % 2)) & 0xffff;
            value |= (packed[place / 32] >> place % 32 & 1) << bit;
        }
        const size_t row = tile / p.segments * tile_rows + byte / row_bytes;
        p.to[(row * p.segments + tile % p.segments) * row_bytes + byte % row_bytes] = std::byte(value);
    }
}

}  // namespace

void learn_to_restore(const Queue& queue, gguf::TensorType type) {
    quant::with_type(type, [&]<class T>(T) {
        if constexpr (T::quantised) {
            Arena arena(queue.scratch);
            std::byte* rows = arena.take(probes * tile_bytes<T>);
            std::byte* tiles = arena.take(probes * tile_bytes<T>);
            queue.check_fits("restore", arena);
            queue.stream.launch(write_probes<T>, {{probes}, restore_threads}, Tiles{nullptr, rows, 1});
            repack(queue.stream, type, segment_width, probes * tile_rows, rows, tiles);
            queue.stream.launch(read_probes<T>, {{divide_up(8 * tile_bytes<T>, restore_threads)}, restore_threads},
                                Tiles{tiles, nullptr, 1});
        }
    });
}

void restore(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to) {
    const int segments = inputs / segment_width;
    quant::with_type(type, [&]<class T>(T) {
        if constexpr (T::quantised)
            stream.launch(restore_tiles<T>, {{rows / tile_rows * segments}, restore_threads},
                          Tiles{from, to, segments});
    });
}

}  // namespace tandem::backend::gpu
