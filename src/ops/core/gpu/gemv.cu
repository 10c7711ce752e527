// Decode's GEMV: out = W · x for up to eight input rows a batch, reading each weight once.
//
// A block takes one or a few rows of tiles. A warp holds one segment of the input in registers while it goes down those
// rows, and leaves each tile's value in shared memory. A warp for each row of tiles then adds them in ascending order.
// Weights are prefetched before the input is ready: see tile_walk.cuh and dependent_launch.h.
#include <bit>

#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/gemv_batch.cuh"
#include "ops/core/gpu/one_row_product.cuh"
#include "ops/core/gpu/store_activations.cuh"
#include "ops/core/gpu/tile_walk.cuh"

namespace tandem::ops::gpu {
namespace {

// The number of blocks on one multiprocessor, which bounds the registers. Where copies do not hide the memory's
// latency, more warps must.
template <class T>
constexpr int gemv_blocks = !copies_in_background && T::quantised && !std::is_same_v<T, GeneralType> ? 3 : 2;

// Whether a warp keeps its input in registers. The other types need those to unpack weights.
template <class T>
constexpr bool holds_input =
    spare_registers && !std::is_same_v<T, GeneralType> && !(has_one_row_product<T> && has_halves<T>);

constexpr int tile_value_bytes = warp_size * sizeof(float4);

TANDEM_DEVICE void add_and_store(const float4* values, int segments, const OutputPair& out, const OwnBatch& batch) {
    float4 sum{};
#pragma unroll 8
    for (int segment = 0; segment < segments; ++segment) sum = sum + values[segment * warp_size + lane_index()];
    batch.store(out, sum);
}

// For one input row, a tile has a value for each weight row, and a thread adds those of one output.
TANDEM_DEVICE void add_and_store_row(const float* values, int segments, float* out, int outputs) {
#pragma unroll 1
    for (int output = int(threadIdx.x); output < outputs; output += int(blockDim.x)) {
        const float* own = values + output / tile_rows * segments * tile_rows + output % tile_rows;
        float sum = 0;
#pragma unroll 8
        for (int segment = 0; segment < segments; ++segment) sum += own[segment * tile_rows];
        out[output] = sum;
    }
}

// Rounds the block's results, which are whole blocks of 32. Lanes beyond the last block repeat it.
TANDEM_DEVICE void round_results(const Products& p, int first_output, int outputs, int rows) {
    if (p.rounded.codes == nullptr) return;
    __syncthreads();
    const int octets = outputs / octet_width, count = rows * octets;
#pragma unroll 1
    for (int first = warp_index() * warp_size; first < count; first += int(blockDim.x)) {
        const int index = min(first + lane_index(), count - 4 + lane_index() % 4);
        const int row = int(blockIdx.y) * gemv_batch + index / octets;
        const int column = first_output + index % octets * octet_width;
        const Products::Part& part = p.parts[0];
        store_int8<4>(p.rounded, size_t(row) * part.outputs + column, load_octet(part.out.row(row) + column));
    }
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
    const int outputs = min(p.block_outputs, part.outputs - first_output);
    const int tile_row_count = divide_up(outputs, tile_rows);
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

    const auto take_tiles = [&](auto hold, auto multiply) {
#pragma unroll 1
        while (!order.ended()) {
            const size_t index = own_input + order.segment;
            const auto input = hold(InputRow{p.input + index * Sizes::code_bytes, p.input_sums + index * Sizes::sums},
                                    p.input_scales + index * Sizes::scales);
#pragma unroll 1
            for (bool same_segment = true; same_segment;) {
                multiply(input);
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
        if (batch.count == 1) {
            float* values = reinterpret_cast<float*>(tile_values);
            float* own = values + lane_index() / 4 * 2 + lane_index() % 2;
            const auto hold_one = [](InputRow row, const float* scales) {
                OneRowInput<T> input;
                input.load(row, scales);
                return input;
            };
            take_tiles(hold_one, [&](const auto& input) {
                own[order.tile * tile_rows] = one_row_product<T>(packed, table, input);
            });
            __syncthreads();
            add_and_store_row(values, p.segments, part.out.row(batch.row) + first_output, outputs);
            round_results(p, first_output, outputs, 1);
            return wait_before_exit();
        }
    }
    take_tiles(hold_rows, [&](const auto& input) {
        tile_values[order.tile * warp_size + lane_index()] = segment_product(Tile<T>::unpack(packed, table), input);
    });
    __syncthreads();
#pragma unroll 1
    for (int tile_row = warp_index(); tile_row < tile_row_count; tile_row += warp_count())
        add_and_store(tile_values + tile_row * p.segments * warp_size, p.segments,
                      OutputPair(part, first_output + tile_row * tile_rows + lane_index() / 4 * 2), batch);
    round_results(p, first_output, outputs, batch.count);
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
