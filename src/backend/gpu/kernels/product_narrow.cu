// out = W · x for up to eight input rows a batch, reading each weight once.
//
// A block takes 16 weight rows. Its warps take the segments in turn and leave each one's value in shared memory; the
// first warp then adds them in ascending order. Dense weights are fetched while the kernel before is still running.
#include "backend/gpu/kernels/one_row_product.cuh"
#include "backend/gpu/kernels/products.cuh"

namespace tandem::backend::gpu {
namespace {

// Blocks on one processor, which bounds the registers.
template <class T>
constexpr int narrow_blocks = T::quantised && !std::is_same_v<T, GeneralType> ? 3 : 2;

template <class T, bool OneRow, class Packed, class Table>
TANDEM_DEVICE float4 tile_product(std::bool_constant<OneRow>, const Packed& packed, Table& table,
                                  const InputSegment& input) {
    if constexpr (OneRow) {
        float4 scales[2];
        Tile<T>::own_scales(packed, table, scales);
        return one_row_product(Tile<T>::unpack(packed, table), scales, input);
    } else {
        return segment_product(Tile<T>::unpack(packed, table), input);
    }
}

template <class T>
__global__ void __launch_bounds__(most_product_warps* warp_size, narrow_blocks<T>)
    narrow_product(const __grid_constant__ Products p) {
    using Sizes = InputSizes<T>;
    extern __shared__ float4 segment_values[];
    __shared__ typename Tile<T>::Table table;
    const int lane = lane_index(), g = lane / 4, t = lane % 4;
    release_next_kernel();
    // The table is filled while the block waits: for its routes, or for its first weights.
    const bool fills_first = p.routed() && !has_table_by_matrix<T>;
    if (fills_first) table.fill({p.type, p.tile_bytes});
    if (p.routed()) wait_for_inputs();
    const Batch batch = p.batch(int(blockIdx.y), narrow_batch);
    if (batch.count == 0) return;

    const Products::Part& part = p.part_of(int(blockIdx.x));
    const int tile_row = int(blockIdx.x) - part.first_block, size = tile_size<T>(p.tile_bytes);
    const std::byte* tiles = part.of(batch.expert) + size_t(tile_row) * p.segments * size;
    auto packed = Tile<T>::load(tiles + warp_index() * size);
    for (int ahead = warp_count() * size + int(threadIdx.x) * cache_line; ahead < p.segments * size;
         ahead += int(blockDim.x) * cache_line)
        prefetch_line(tiles + ahead);
    if (!fills_first) table.fill({p.type, p.tile_bytes, has_table_by_matrix<T> ? part.books + batch.expert : nullptr});
    if (!p.routed()) wait_for_inputs();

    const int own_row = p.output_row(batch, g);
    const int own = p.first_segment(part, tile_row * tile_rows, own_row);
    const int scaled[2] = {from_lane(own, 8 * t), from_lane(own, 8 * t + 4)};
    const auto take_segments = [&](auto one_row) {
#pragma unroll 1
        for (int segment = warp_index();;) {
            const InputSegment input{p.input + size_t(own + segment) * Sizes::code_bytes,
                                     p.input_sums + size_t(own + segment) * Sizes::sums,
                                     {p.input_scales + size_t(scaled[0] + segment) * Sizes::scales,
                                      p.input_scales + size_t(scaled[1] + segment) * Sizes::scales},
                                     batch.count == 1};
            segment_values[segment * warp_size + lane] = tile_product<T>(one_row, packed, table, input);
            segment += warp_count();
            if (segment >= p.segments) break;
            packed = Tile<T>::load(tiles + segment * size);
        }
    };
    if constexpr (has_one_row_product<T> && !one_column_is_cheaper) {
        batch.count == 1 ? take_segments(std::true_type{}) : take_segments(std::false_type{});
    } else {
        take_segments(std::false_type{});
    }
    __syncthreads();
    if (warp_index() > 0) return;

    float4 sum{};
#pragma unroll 8
    for (int segment = 0; segment < p.segments; ++segment) sum = sum + segment_values[segment * warp_size + lane];
    const int rows[2] = {from_lane(own_row, 8 * t), from_lane(own_row, 8 * t + 4)};
    const OutputPair out(part, tile_row * tile_rows + 2 * g);
    out.store(2 * t < batch.count, rows[0], sum.x, sum.z);
    out.store(2 * t + 1 < batch.count, rows[1], sum.y, sum.w);
}

}  // namespace

void launch_narrow(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    const int chosen = products.sorted.batches != nullptr ? queue.tiles.expert_warps : queue.tiles.dense_warps;
    const int warps = std::min({products.segments, chosen, most_product_warps});
    const LaunchShape shape{
        {products.blocks, batches}, warps * warp_size, sizeof(float4) * warp_size * products.segments};
    with_product_type(type, [&]<class T>(T) { queue.stream.launch(narrow_product<T>, shape, products); });
}

}  // namespace tandem::backend::gpu
