// Prefill's GEMM: out = W · x for a large batch of input rows, dense or grouped by expert.
//
// A block takes 128 weight rows, 16 a warp, and walks the segments in ascending order with one running sum for each
// output. Weights go straight to registers and are unpacked once for the whole batch. The inputs' next segment is
// gathered into shared memory while this one is multiplied.
#include "ops/core/gpu/products.cuh"
#include "ops/core/gpu/segment_product.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int gemm_warps = gemm_block_outputs / tile_rows;
static_assert(gemm_warps <= most_product_warps);
constexpr int gemm_threads = gemm_warps * warp_size;
// Two MMA instructions side by side hide each other's latency. AMD's compiler moves the weights between lanes once
// for each pass, so there a batch is one pass.
constexpr int rows_per_pass = spare_registers ? 16 : gemm_batch(true);

// One segment of every input row. The padding spreads a warp's reads over the banks.
template <class T>
struct alignas(16) Stage {
    using Sizes = InputSizes<T>;
    static constexpr int rows = gemm_batch(T::quantised);

    std::byte codes[rows][Sizes::code_bytes + Sizes::code_bytes / (has_halves<T> ? 16 : 8)];
    int16_t sums[rows][Sizes::sums > 0 ? Sizes::sums : 1];
    float scales[rows][Sizes::scales > 1 ? Sizes::scales + 4 : 1];

    template <int Bytes, class Plane>
    TANDEM_DEVICE static void gather(Plane& plane, const void* from, const int* first_segments, int segment, int live) {
        constexpr int piece = Bytes < 16 ? 4 : 16, pieces = Bytes / piece;
        const int offset = int(threadIdx.x) % pieces * piece;
#pragma unroll
        for (int first = 0; first < rows; first += gemm_threads / pieces) {
            const int row = first + int(threadIdx.x) / pieces;
            if (row < live)
                start_copy<piece>(
                    reinterpret_cast<std::byte*>(plane[row]) + offset,
                    static_cast<const std::byte*>(from) + size_t(first_segments[row] + segment) * Bytes + offset);
        }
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

template <class T>
__global__ void __launch_bounds__(gemm_threads, 1) tiled_gemm(const __grid_constant__ Products p) {
    constexpr int rows = Stage<T>::rows;
    extern __shared__ uint4 shared_memory[];
    __shared__ typename Tile<T>::Table table;
    __shared__ int first_segments[rows], output_rows[rows];
    auto* stages = reinterpret_cast<Stage<T>*>(shared_memory);
    release_next_kernel();
    if constexpr (!has_table_by_matrix<T>) table.fill({p.type, p.tile_bytes});
    wait_for_inputs();

    // Neighbouring blocks share a dense matrix's rows, or an expert's inputs, so that those stay in the cache.
    const int batches = int(gridDim.x) / p.blocks;
    const int block = p.routed() ? int(blockIdx.x) % p.blocks : int(blockIdx.x) / batches;
    const Batch batch = p.batch(p.routed() ? int(blockIdx.x) / p.blocks : int(blockIdx.x) % batches, rows);
    if (batch.count == 0) return;
    const int live = round_up(batch.count, rows_per_pass);
    const Products::Part& part = p.part_of(block);
    const int first_output = (block - part.first_block) * gemm_block_outputs;
    const int tile_row = min(first_output / tile_rows + warp_index(), (part.outputs - 1) / tile_rows);
    const int size = tile_size<T>(p.tile_bytes);
    const std::byte* tiles = part.of(batch.expert) + size_t(tile_row) * p.segments * size;

    auto packed = Tile<T>::load(GlobalTile{tiles});
    if constexpr (has_table_by_matrix<T>) table.fill({p.type, p.tile_bytes, part.codebooks + batch.expert});
    if (threadIdx.x < rows) {
        output_rows[threadIdx.x] = p.output_row(batch, int(threadIdx.x));
        first_segments[threadIdx.x] = p.first_segment(part, first_output, output_rows[threadIdx.x]);
    }
    __syncthreads();
    stages[0].start_filling(p, first_segments, 0, live);

    float4 sums[rows / 8] = {};
    for (int segment = 0; segment < p.segments; ++segment) {
        const auto weights = Tile<T>::unpack(packed, table);
        finish_copies();
        __syncthreads();
        const bool more = segment + 1 < p.segments;
        if (more) {
            stages[(segment + 1) % 2].start_filling(p, first_segments, segment + 1, live);
            if constexpr (spare_registers) packed = Tile<T>::load(GlobalTile{tiles + (segment + 1) * size});
        }
        const Stage<T>& stage = stages[segment % 2];
#pragma unroll
        for (int pass = 0; pass < rows; pass += rows_per_pass) {
            if (pass >= live) break;
#pragma unroll
            for (int first = pass; first < pass + rows_per_pass; first += 8)
                sums[first / 8] = settled(sums[first / 8] + segment_product(weights, stage.eight_rows(first)));
        }
        if constexpr (!spare_registers) packed = Tile<T>::load(GlobalTile{tiles + (segment + int(more)) * size});
    }

    const OutputPair out(part, first_output + warp_index() * tile_rows + lane_index() / 4 * 2);
#pragma unroll
    for (int i = 0; i < rows / 8; ++i) {
        const int place = 8 * i + 2 * (lane_index() % 4);
        out.store(place < batch.count, output_rows[place], sums[i].x, sums[i].z);
        out.store(place + 1 < batch.count, output_rows[place + 1], sums[i].y, sums[i].w);
    }
}

}  // namespace

void launch_gemm(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    with_product_type(type, [&]<class T>(T) {
        queue.stream.launch(tiled_gemm<T>, {{products.blocks * batches}, gemm_threads, 2 * sizeof(Stage<T>)}, products);
    });
}

}  // namespace tandem::ops::gpu
