// The GEMV for many experts with small tiles, where unpacking limits the speed rather than memory.
//
// A warp takes whole rows of tiles, which are adjacent in memory, and keeps one running sum for each output. So warps
// never wait for each other, and the loop is little more than the unpacking. Weights are prefetched into the L2 cache,
// and go from there to registers one tile ahead. The batch's input rows are in shared memory.
//
// Order: segments are added in ascending order, as in gemv.cu and gemm.cu.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/gemv_batch.cuh"
#include "ops/core/gpu/one_row_product.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int row_warps = 4;

// The number of blocks on one multiprocessor, which bounds the registers.
template <class T>
constexpr int row_blocks = tile_bytes<T> <= tile_bytes<quant::Q2_K> && !has_table_by_matrix<T> ? 5 : 4;

// Larger tiles are limited by memory, which gemv.cu reads faster.
template <class T>
constexpr bool goes_by_rows = [] {
    if constexpr (spare_registers && T::quantised && !std::is_same_v<T, GeneralType>)
        return tile_bytes<T> <= tile_bytes<quant::MXFP4>;
    return false;
}();

// A warp's tiles, in the order of their addresses.
template <class T>
class TileStream {
public:
    TANDEM_DEVICE TileStream(const std::byte* first, int count)
        : ahead_(Tile<T>::load(GlobalTile{first})), address_(first), left_(count) {
#pragma unroll
        for (int tile = 1; tile < prefetched; ++tile) prefetch(tile);
    }

    // The last tile is loaded twice, since a load under a condition would make the warp wait for it at once.
    TANDEM_DEVICE auto next() {
        const auto packed = ahead_;
        prefetch(prefetched);
        if (--left_ > 0) address_ += tile_bytes<T>;
        ahead_ = Tile<T>::load(GlobalTile{address_});
        return packed;
    }

private:
    static constexpr int prefetched = 3;

    TANDEM_DEVICE void prefetch(int tile) const {
        if (tile < left_) prefetch_tile(address_ + tile * tile_bytes<T>, tile_bytes<T>);
    }

    typename Tile<T>::Packed ahead_;
    const std::byte* address_;
    int left_;
};

// An input row in shared memory: its codes, then its sums, then its scales.
template <class T>
struct StagedRow {
    using Sizes = InputSizes<T>;
    static constexpr int sum_bytes = Sizes::sums * sizeof(int16_t), scale_bytes = Sizes::scales * sizeof(float);

    std::byte* codes;
    int segments;

    // The padding spreads a warp's reads of several rows over the banks.
    TANDEM_PORTABLE static int bytes(int segments) {
        return round_up(segments * (segment_width + sum_bytes + scale_bytes), 128) + (has_halves<T> ? 16 : 32);
    }
    TANDEM_DEVICE std::byte* sums() const { return codes + segments * segment_width; }
    TANDEM_DEVICE std::byte* scales() const { return sums() + segments * sum_bytes; }
    TANDEM_DEVICE InputRow at_segment(int segment) const {
        return {codes + segment * segment_width, &at<int16_t>(sums() + segment * sum_bytes)};
    }
    TANDEM_DEVICE const float* scales_at(int segment) const { return &at<float>(scales() + segment * scale_bytes); }

    TANDEM_DEVICE void start_filling(const Products& p, size_t first_segment) const {
        start_plane<segment_width>(codes, p.input, first_segment);
        if constexpr (sum_bytes > 0) start_plane<sum_bytes>(sums(), p.input_sums, first_segment);
        start_plane<scale_bytes>(scales(), p.input_scales, first_segment);
    }
    template <int Bytes>
    TANDEM_DEVICE void start_plane(std::byte* to, const void* plane, size_t first_segment) const {
        constexpr int piece = Bytes < 16 ? 4 : 16;
        const std::byte* from = static_cast<const std::byte*>(plane) + first_segment * Bytes;
#pragma unroll 1
        for (int byte = int(threadIdx.x) * piece; byte < segments * Bytes; byte += row_warps * warp_size * piece)
            start_copy<piece>(to + byte, from + byte);
    }
};

template <class T>
__global__ void __launch_bounds__(row_warps* warp_size, row_blocks<T>)
    gemv_by_rows(const __grid_constant__ Products p) {
    extern __shared__ uint4 shared_memory[];
    __shared__ typename Tile<T>::Table table;
    release_next_kernel();
    const Products::Part& part = p.part_of(int(blockIdx.x));
    const int warp_outputs = p.block_outputs / row_warps, g = lane_index() / 4, t = lane_index() % 4;
    const int begin = (int(blockIdx.x) - part.first_block) * p.block_outputs + warp_index() * warp_outputs;
    if constexpr (!has_table_by_matrix<T>) table.fill({p.type, p.tile_bytes});
    wait_for(p.list.ready);
    const OwnBatch batch = own_batch(p);
    if (batch.count == 0) return wait_before_exit();

    TileStream<T> tiles(part.of(batch.expert) + size_t(begin / tile_rows) * p.segments * tile_bytes<T>,
                        warp_outputs / tile_rows * p.segments);
    if constexpr (has_table_by_matrix<T>) table.fill({p.type, p.tile_bytes, part.codebooks + batch.expert});
    const auto row_at = [&](int place) {
        const int offset = min(place, batch.count - 1) * StagedRow<T>::bytes(p.segments);
        return StagedRow<T>{reinterpret_cast<std::byte*>(shared_memory) + offset, p.segments};
    };
    const int own_input = p.first_segment(part, 0, batch.row);
    if (p.ready.differs_from(p.list.ready)) wait_for(p.ready);
    for (int place = 0; place < batch.count; ++place) row_at(place).start_filling(p, from_lane(own_input, 4 * place));
    finish_copies();
    __syncthreads();

    const auto take_rows = [&](auto value_of, auto store) {
#pragma unroll 1
        for (int output = begin; output < begin + warp_outputs; output += tile_rows) {
            decltype(value_of(0)) sum{};
#pragma unroll 2
            for (int segment = 0; segment < p.segments; ++segment) sum = sum + value_of(segment);
            store(output + 2 * g, sum);
        }
        wait_before_exit();
    };
    if constexpr (has_one_row_product<T>) {
        if (batch.count == 1) {
            OneRowInput<T> input;
            const auto value_of = [&, row = row_at(0)](int segment) {
                input.load(row.at_segment(segment), row.scales_at(segment));
                return one_row_product<T>(tiles.next(), table, input);
            };
            return take_rows(value_of, [&](int output, float sum) { part.out.row(batch.row)[output + t % 2] = sum; });
        }
    }
    const auto value_of = [&, own = row_at(g), even = row_at(2 * t), odd = row_at(2 * t + 1)](int segment) {
        const InputInMemory input{own.at_segment(segment), {even.scales_at(segment), odd.scales_at(segment)}};
        return segment_product(Tile<T>::unpack(tiles.next(), table), input);
    };
    take_rows(value_of, [&](int output, float4 sums) { batch.store(OutputPair(part, output), sums); });
}

template <class T>
size_t staged_bytes(const Products& products) {
    return size_t(gemv_batch) * StagedRow<T>::bytes(products.segments);
}

}  // namespace

int by_rows_block_outputs(const Queue& queue, const Products& products, int batches) {
    const Capabilities& capabilities = queue.device.capabilities();
    int resident = 0;
    with_product_type(products.type, [&]<class T>(T) {
        if constexpr (goes_by_rows<T>) {
            const size_t bytes = staged_bytes<T>(products) + sizeof(typename Tile<T>::Table);
            resident = std::min(row_blocks<T>, int(capabilities.shared_limit / bytes));
        }
    });
    if (!products.routed() || resident < 4) return 0;

    // A warp is slow on its own, so the blocks must come in several waves. Beyond that, longer blocks start less often.
    const int wave = resident * capabilities.multiprocessors;
    int chosen = 0;
    for (int outputs = row_warps * tile_rows, waves = 2; outputs <= 4 * row_warps * tile_rows;
         outputs *= 2, waves = 4) {
        int blocks = 0;
        for (const Products::Part& part : std::span(products.parts, products.part_count)) {
            if (part.outputs % outputs != 0) return chosen;
            blocks += part.outputs / outputs * batches;
        }
        if (blocks >= waves * wave) chosen = outputs;
    }
    return chosen;
}

void launch_gemv_by_rows(const Queue& queue, gguf::TensorType type, const Products& products, int batches) {
    with_product_type(type, [&]<class T>(T) {
        if constexpr (goes_by_rows<T>)
            queue.stream.launch(gemv_by_rows<T>,
                                {{products.blocks, batches}, row_warps * warp_size, staged_bytes<T>(products)},
                                products);
    });
}

}  // namespace tandem::ops::gpu
