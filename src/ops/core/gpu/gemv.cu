// Decode's GEMV: out = W · x for up to eight input rows a batch, reading each weight once.
//
// A block takes one or a few rows of tiles. A warp holds one segment of the input in registers while it goes down those
// rows, and leaves each tile's value in shared memory. A warp for each row of tiles then adds them in ascending order.
// Weights are prefetched before the input is ready: see tile_walk.cuh and dependent_launch.h.
#include <bit>

#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/one_row_product.cuh"
#include "ops/core/gpu/products.cuh"
#include "ops/core/gpu/tile_walk.cuh"

namespace tandem::ops::gpu {
namespace {

// The number of blocks on one multiprocessor, which bounds the registers. Where copies do not hide the memory's
// latency, more warps must.
template <class T>
constexpr int gemv_blocks = !copies_in_background && T::quantised && !std::is_same_v<T, GeneralType> ? 3 : 2;

// Whether a warp keeps its input in registers. The other types need those to unpack weights.
template <class T>
constexpr bool holds_input = spare_registers && !has_one_row_product<T> && !std::is_same_v<T, GeneralType>;

constexpr int tile_value_bytes = warp_size * sizeof(float4);

struct OwnBatch {
    int expert, count;
    int row;  // of the output, for this lane's column
};

// A step with few routes does not sort them. Each route's block finds the other routes to its expert, and every eighth
// of those leads a batch.
TANDEM_DEVICE OwnBatch batch_of_route(const RouteList& list, int route) {
    static_assert(most_unsorted_routes == 2 * warp_size);
    const auto expert_of = [&](int index) { return index < list.batch_count ? list.chosen[index] : no_expert; };
    const int expert = expert_of(route), low = expert_of(lane_index()), high = expert_of(warp_size + lane_index());
    const uint64_t same = lanes_where(low == expert) | uint64_t(lanes_where(high == expert)) << warp_size;
    uint64_t later = same >> route;
    const int remaining = __popcll(later);
    if (expert == no_expert || (__popcll(same) - remaining) % gemv_batch != 0) return {};
    for (int place = 0; place < min(lane_index() / 4, remaining - 1); ++place) later &= later - 1;
    return {expert, min(remaining, gemv_batch), route + int(__popcll((later - 1) & ~later))};
}

TANDEM_DEVICE OwnBatch own_batch(const Products& p) {
    if (p.list.chosen != nullptr) return batch_of_route(p.list, int(blockIdx.y));
    const Batch batch = p.batch(int(blockIdx.y), gemv_batch);
    return {batch.expert, batch.count, batch.count > 0 ? p.output_row(batch, lane_index() / 4) : 0};
}

template <class T, class Packed, class Table, class Input>
TANDEM_DEVICE float4 tile_product(const Packed& packed, Table& table, const Input& input) {
    return segment_product(Tile<T>::unpack(packed, table), input);
}

template <class T, class Packed, class Table>
TANDEM_DEVICE float4 tile_product(const Packed& packed, Table& table, const OneRowInput& input) {
    float4 scales[2];
    Tile<T>::own_scales(packed, table, scales);
    return one_row_product(Tile<T>::unpack(packed, table), scales, input);
}

TANDEM_DEVICE void add_and_store(const float4* values, int segments, const OutputPair& out, const OwnBatch& batch) {
    const int t = lane_index() % 4;
    float4 sum{};
#pragma unroll 8
    for (int segment = 0; segment < segments; ++segment) sum = sum + values[segment * warp_size + lane_index()];
    out.store(2 * t < batch.count, from_lane(batch.row, 8 * t), sum.x, sum.z);
    out.store(2 * t + 1 < batch.count, from_lane(batch.row, 8 * t + 4), sum.y, sum.w);
}

struct Gemv : Products {
    // The warps are 2^segment_bits across the segments by `row_step` down the rows of tiles.
    int segment_bits, row_step;
};

template <class T>
__global__ void __launch_bounds__(most_product_warps* warp_size, gemv_blocks<T>)
    tiled_gemv(const __grid_constant__ Gemv p) {
    using Sizes = InputSizes<T>;
    extern __shared__ float4 tile_values[];  // and after them, the warps' tiles in flight
    __shared__ typename Tile<T>::Table table;
    release_next_kernel();
    const Products::Part& part = p.part_of(int(blockIdx.x));
    const int first_output = (int(blockIdx.x) - part.first_block) * p.block_outputs;
    const int tile_row_count = divide_up(min(p.block_outputs, part.outputs - first_output), tile_rows);
    const int across = 1 << p.segment_bits, size = tile_size<T>(p.tile_bytes);
    TileOrder order{p.segments,
                    across,
                    p.row_step * p.segments,
                    tile_row_count * p.segments,
                    (warp_index() >> p.segment_bits) * p.segments,
                    warp_index() & (across - 1)};
    // The table is filled while the block waits: for its routes, or for its first weights.
    const bool fills_first = p.routed() && !has_table_by_matrix<T>;
    if (fills_first) table.fill({p.type, p.tile_bytes});
    if (p.routed()) wait_for(p.list.ready);
    const OwnBatch batch = own_batch(p);
    if (batch.count == 0) return wait_before_exit();

    TileWalk<T> tiles(part.of(batch.expert) + size_t(first_output / tile_rows) * p.segments * size, size, order,
                      reinterpret_cast<std::byte*>(tile_values + p.block_outputs / tile_rows * p.segments * warp_size));
    if (!fills_first)
        table.fill({p.type, p.tile_bytes, has_table_by_matrix<T> ? part.codebooks + batch.expert : nullptr});
    const int own_input = p.first_segment(part, first_output, batch.row);
    auto packed = tiles.next();
    if (!p.routed() || p.ready.differs_from(p.list.ready)) wait_for(p.ready);

    const auto take_tiles = [&](auto hold) {
#pragma unroll 1
        while (!order.ended()) {
            const size_t index = own_input + order.segment;
            const auto input = hold(InputRow{p.input + index * Sizes::code_bytes, p.input_sums + index * Sizes::sums},
                                    p.input_scales + index * Sizes::scales);
#pragma unroll 1
            for (bool same_segment = true; same_segment;) {
                tile_values[order.tile * warp_size + lane_index()] = tile_product<T>(packed, table, input);
                same_segment = order.advance();
                if (order.ended()) return;
                packed = tiles.next();
            }
        }
    };
    const auto hold_rows = [&](InputRow row, const float* scales) {
        if constexpr (holds_input<T>) {
            return HeldInput<T>(row, scales, batch.count == 1);
        } else {
            const auto of = [&](int column) {
                return scales + (from_lane(own_input, 8 * (lane_index() % 4) + 4 * column) - own_input) * Sizes::scales;
            };
            return InputInMemory{row, {of(0), of(1)}, batch.count == 1};
        }
    };
    if constexpr (has_one_row_product<T> && !one_column_is_cheaper) {
        const auto hold_one = [](InputRow row, const float* scales) { return OneRowInput(row, scales); };
        batch.count == 1 ? take_tiles(hold_one) : take_tiles(hold_rows);
    } else {
        take_tiles(hold_rows);
    }
    __syncthreads();
#pragma unroll 1
    for (int tile_row = warp_index(); tile_row < tile_row_count; tile_row += warp_count())
        add_and_store(tile_values + tile_row * p.segments * warp_size, p.segments,
                      OutputPair(part, first_output + tile_row * tile_rows + lane_index() / 4 * 2), batch);
    wait_before_exit();
}

}  // namespace

// Blocks grow until all are on the device at once. That amortises their start, and lets the next kernels start and
// prefetch their weights.
int gemv_block_outputs(const Queue& queue, const Products& products, int batches) {
    if (!copies_in_background) return tile_rows;
    const Capabilities& capabilities = queue.device.capabilities();
    int reserved = 0;
    with_product_type(products.type, [&]<class T>(T) {
        reserved = most_product_warps * tiles_in_flight<T> * products.tile_bytes + int(sizeof(typename Tile<T>::Table));
    });
    // Large blocks leave no shared memory for the next kernel, so they pay only where they save a second wave.
    constexpr int usual_tiles = 96;
    const int most_tiles = std::min((int(capabilities.shared_limit) / 2 - reserved) / tile_value_bytes, 160);
    const int room = 2 * capabilities.multiprocessors;
    int chosen = tile_rows;
    for (int count = 1; count * products.segments <= most_tiles; ++count) {
        const int outputs = count * tile_rows;
        int blocks = 0;
        bool within_groups = true;
        for (const Products::Part& part : std::span(products.parts, products.part_count)) {
            blocks += divide_up(part.outputs, outputs);
            within_groups = within_groups && (part.group_outputs == part.outputs || part.group_outputs % outputs == 0);
        }
        if (!within_groups) continue;
        if (blocks * batches <= room) return outputs;
        if (count * products.segments <= usual_tiles) chosen = outputs;
    }
    return chosen;
}

void launch_gemv(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    const int chosen = products.routed() ? queue.tiles.expert_warps : queue.tiles.dense_warps;
    const int tile_row_count = products.block_outputs / tile_rows;
    // The busiest warp sets the time. Taking up a new segment of the input costs about half a tile.
    const auto cost_of = [&](int bits) {
        return divide_up(products.segments, 1 << bits) * (2 * divide_up(tile_row_count, chosen >> bits) + 1);
    };
    int segment_bits = int(std::bit_width(unsigned(std::min(products.segments, chosen)))) - 1;
    for (int bits = segment_bits - 1; bits >= 0; --bits)
        if (cost_of(bits) < cost_of(segment_bits)) segment_bits = bits;
    const Gemv gemv{products, segment_bits, std::min(chosen >> segment_bits, tile_row_count)};
    const int warps = gemv.row_step << segment_bits;
    with_product_type(type, [&]<class T>(T) {
        const size_t values = size_t(tile_value_bytes) * tile_row_count * products.segments;
        const size_t buffers = size_t(warps) * tiles_in_flight<T> * products.tile_bytes;
        queue.stream.launch(tiled_gemv<T>, {{products.blocks, batches}, warps * warp_size, values + buffers}, gemv);
    });
}

}  // namespace tandem::ops::gpu
