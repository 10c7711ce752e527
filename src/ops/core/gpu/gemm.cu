// Prefill's GEMM: out = W · x for a large batch of input rows, dense or grouped by expert.
//
// A warp takes one or two rows of tiles, and walks the segments in ascending order with one running sum for each
// output. Weights go straight to registers and are unpacked once for the whole batch. The inputs' next segment is
// gathered into shared memory while this one is multiplied.
#include "ops/core/gpu/products.cuh"
#include "ops/core/gpu/segment_product.cuh"

namespace tandem::ops::gpu {
namespace {

// These types leave room for two blocks by expert in the registers.
template <class T>
constexpr bool unpacks_lightly = [] {
    if constexpr (spare_registers && T::quantised && !std::is_same_v<T, GeneralType>)
        return !has_halves<T> && tile_bytes<T> <= tile_bytes<quant::Q4_K>;
    return false;
}();

// These also leave room for a second tile, which halves the reads of shared memory.
template <class T>
constexpr bool pairs_tiles =
    std::is_same_v<T, quant::IQ2_XXS> || std::is_same_v<T, quant::Q2_K> || std::is_same_v<T, quant::Q3_K>;

// How the warps of a block divide it.
template <class T, GemmShape Shape>
struct Tiling {
    static constexpr int rows = gemm_block(Shape, T::quantised).rows, outputs = gemm_block(Shape, T::quantised).outputs;
    static constexpr int tiles_per_warp = Shape == GemmShape::ByExpert && pairs_tiles<T> ? 2 : 1;
    static constexpr int warps = outputs / tile_rows / tiles_per_warp, threads = warps * warp_size;
    static constexpr int blocks = Shape == GemmShape::Wide ? 1 : 2;  // on one multiprocessor
    // Two MMA instructions side by side hide each other's latency, as do more warps. AMD's compiler moves the weights
    // between lanes once for each pass, so there a batch is one pass.
    static constexpr int rows_per_pass = !spare_registers ? rows : Shape == GemmShape::ByExpert ? 8 : 16;
};

// One segment of every input row. The padding spreads a warp's reads over the banks.
template <class T, class Tiled>
struct alignas(16) Stage {
    using Sizes = InputSizes<T>;
    static constexpr int rows = Tiled::rows;

    std::byte codes[rows][Sizes::code_bytes + Sizes::code_bytes / (has_halves<T> ? 16 : 8)];
    int16_t sums[rows][Sizes::sums > 0 ? Sizes::sums : 1];
    float scales[rows][Sizes::scales > 1 ? Sizes::scales + 4 : 1];

    // The compiler moves no load past a copy, so all of the rows' places are read first.
    template <int Bytes, class Plane>
    TANDEM_DEVICE static void gather(Plane& plane, const void* from, const int* first_segments, int segment, int live) {
        constexpr int piece = Bytes < 16 ? 4 : 16, pieces = Bytes / piece;
        constexpr int step = Tiled::threads / pieces, copies = divide_up(rows, step);
        const int first_row = int(threadIdx.x / pieces), offset = int(threadIdx.x % pieces) * piece;
        uint32_t places[copies];
#pragma unroll
        for (int i = 0; i < copies; ++i) places[i] = first_segments[min(first_row + i * step, rows - 1)];
        const std::byte* own = static_cast<const std::byte*>(from) + segment * Bytes + offset;
#pragma unroll
        for (int i = 0; i < copies; ++i)
            if (const int row = first_row + i * step; row < live)
                start_copy<piece>(reinterpret_cast<std::byte*>(plane[row]) + offset, own + size_t(places[i]) * Bytes);
    }
    TANDEM_DEVICE void start_filling(const Products& p, const int* first_segments, int segment, int live) {
        gather<Sizes::code_bytes>(codes, p.input, first_segments, segment, live);
        if constexpr (Sizes::sums > 0) gather<2 * Sizes::sums>(sums, p.input_sums, first_segments, segment, live);
        if constexpr (Sizes::scales > 0)
            gather<4 * Sizes::scales>(scales, p.input_scales, first_segments, segment, live);
    }
    TANDEM_DEVICE InputInMemory eight_rows(int first) const {
        const int own = first + lane_index() / 4, scaled = first + 2 * (lane_index() % 4);
        return {{codes[own], sums[own]}, {scales[scaled], scales[scaled + 1]}};
    }
};

// A warp's rows of tiles. Those beyond the matrix repeat its last.
template <class T, int Count>
class WarpTiles {
public:
    TANDEM_DEVICE WarpTiles(const Products& p, const Products::Part& part, int expert, int first_output)
        : size_(tile_size<T>(p.tile_bytes)) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            const int tile_row = min(first_output / tile_rows + i, (part.outputs - 1) / tile_rows);
            rows_[i] = part.of(expert) + size_t(tile_row) * p.segments * size_;
        }
    }

    TANDEM_DEVICE void load(int segment) {
#pragma unroll
        for (int i = 0; i < Count; ++i) packed[i] = Tile<T>::load(GlobalTile{rows_[i] + segment * size_});
    }
    TANDEM_DEVICE void prefetch(int segment) const {
#pragma unroll
        for (const std::byte* row : rows_) prefetch_tile(row + segment * size_, size_);
    }

    typename Tile<T>::Packed packed[Count];

private:
    const std::byte* rows_[Count];
    int size_;
};

template <class T, class Tiled>
__global__ void __launch_bounds__(Tiled::threads, Tiled::blocks) tiled_gemm(const __grid_constant__ Products p) {
    constexpr int rows = Tiled::rows, tile_count = Tiled::tiles_per_warp;
    static_assert(Tiled::warps <= most_product_warps && rows <= Tiled::threads);
    extern __shared__ uint4 shared_memory[];
    __shared__ typename Tile<T>::Table table;
    __shared__ int first_segments[rows], output_rows[rows];
    auto* stages = reinterpret_cast<Stage<T, Tiled>*>(shared_memory);
    release_next_kernel();
    if constexpr (!has_table_by_matrix<T>) table.fill({p.type, p.tile_bytes});
    wait_for_inputs();

    // Neighbouring blocks share a dense matrix's rows, or an expert's inputs, so that those stay in the cache.
    const int batches = int(gridDim.x) / p.blocks;
    const int block = p.routed() ? int(blockIdx.x) % p.blocks : int(blockIdx.x) / batches;
    const Batch batch = p.batch(p.routed() ? int(blockIdx.x) / p.blocks : int(blockIdx.x) % batches, rows);
    if (batch.count == 0) return;
    const int live = round_up(batch.count, Tiled::rows_per_pass);
    const Products::Part& part = p.part_of(block);
    const int first_output = (block - part.first_block) * Tiled::outputs;
    const int own_output = first_output + warp_index() * tile_count * tile_rows;

    WarpTiles<T, tile_count> tiles(p, part, batch.expert, own_output);
    tiles.load(0);
    if constexpr (has_table_by_matrix<T>) table.fill({p.type, p.tile_bytes, part.codebooks + batch.expert});
    if (threadIdx.x < rows) {
        output_rows[threadIdx.x] = p.output_row(batch, int(threadIdx.x));
        first_segments[threadIdx.x] = p.first_segment(part, first_output, output_rows[threadIdx.x]);
    }
    __syncthreads();
    stages[0].start_filling(p, first_segments, 0, live);

    float4 sums[tile_count][rows / 8] = {};
    for (int segment = 0; segment < p.segments; ++segment) {
        decltype(Tile<T>::unpack(tiles.packed[0], table)) weights[tile_count];
#pragma unroll
        for (int i = 0; i < tile_count; ++i) weights[i] = Tile<T>::unpack(tiles.packed[i], table);
        finish_copies();
        __syncthreads();
        const bool more = segment + 1 < p.segments;
        if (more) {
            stages[(segment + 1) % 2].start_filling(p, first_segments, segment + 1, live);
            if constexpr (spare_registers) tiles.load(segment + 1);
        }
        // A small batch is multiplied in less time than a load from memory takes.
        if (segment + 2 < p.segments) tiles.prefetch(segment + 2);
        const Stage<T, Tiled>& stage = stages[segment % 2];
#pragma unroll
        for (int pass = 0; pass < rows; pass += Tiled::rows_per_pass) {
            if (pass >= live) break;
#pragma unroll
            for (int first = pass; first < pass + Tiled::rows_per_pass; first += 8) {
#pragma unroll
                for (int i = 0; i < tile_count; ++i)
                    sums[i][first / 8] =
                        settled(sums[i][first / 8] + segment_product(weights[i], stage.eight_rows(first)));
            }
        }
        if constexpr (!spare_registers) tiles.load(segment + int(more));
    }

#pragma unroll
    for (int i = 0; i < tile_count; ++i) {
        const OutputPair out(part, own_output + i * tile_rows + lane_index() / 4 * 2);
#pragma unroll
        for (int first = 0; first < rows; first += 8) {
            const int place = first + 2 * (lane_index() % 4);
            const float4 sum = sums[i][first / 8];
            out.store(place < batch.count, output_rows[place], sum.x, sum.z);
            out.store(place + 1 < batch.count, output_rows[place + 1], sum.y, sum.w);
        }
    }
}

template <class T, GemmShape Shape>
void launch_tiling(const Queue& queue, const Products& products, int batches) {
    using Tiled = Tiling<T, Shape>;
    queue.stream.launch(tiled_gemm<T, Tiled>,
                        {{products.blocks * batches}, Tiled::threads, 2 * sizeof(Stage<T, Tiled>)}, products);
}

}  // namespace

bool has_gemm_by_expert(gguf::TensorType type) {
    bool has = false;
    with_product_type(type, [&]<class T>(T) { has = unpacks_lightly<T>; });
    return has;
}

void launch_gemm(const Queue& queue, gguf::TensorType type, GemmShape shape, const Products& products, int batches) {
    with_product_type(type, [&]<class T>(T) {
        if constexpr (unpacks_lightly<T>)
            if (shape == GemmShape::ByExpert) return launch_tiling<T, GemmShape::ByExpert>(queue, products, batches);
        if constexpr (!small_shared_memory)
            if (shape == GemmShape::Narrow) return launch_tiling<T, GemmShape::Narrow>(queue, products, batches);
        launch_tiling<T, GemmShape::Wide>(queue, products, batches);
    });
}

}  // namespace tandem::ops::gpu
