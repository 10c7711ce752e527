// Grouped-query attention. Attend has the formula, splits.h cuts the keys, and attention_tile.cuh sums one split.
//
// Order: a query's splits are merged in ascending order, and the result is multiplied by 1 / the sum of its weights.
// A step of few rows gives the splits to different blocks and merges them in a second kernel (split-KV); it is limited
// by memory bandwidth. A longer step walks all splits in one block (flash attention); it is limited by the tensor
// cores.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/family.h"
#include "ops/gqa/gpu/attention_tile.cuh"

namespace tandem::ops::gqa::gpu {
namespace {

// Up to this many rows, flash attention has too few blocks to fill the device.
constexpr int most_split_rows = 128;
// More than fit at once, so that the hardware's scheduler evens out the splits' lengths.
constexpr int split_blocks_per_processor = 8;
// What a block may have on AMD's GPUs, and on NVIDIA's consumer GPUs.
constexpr size_t most_shared_bytes = (small_shared_memory ? 64 : 99) << 10;

// The factors that bring a running sum and the next split's to their common maximum.
struct Merge {
    float earlier, next;

    TANDEM_DEVICE static Merge of(float largest_so_far, float largest_of_split) {
        const float lesser = device_exp2(-fabsf(largest_of_split - largest_so_far));
        return largest_of_split > largest_so_far ? Merge{lesser, 1} : Merge{1, lesser};
    }
    TANDEM_DEVICE float operator()(float so_far, float split) const { return fmaf(so_far, earlier, split * next); }
};

// Adding 0 turns -0 into +0: the sign of a zero sum could depend on the keys that were masked.
TANDEM_DEVICE float normalised(float sum, float weight_sum) { return fmaf(sum, 1.0F / weight_sum, 0.0F); }

struct SplitKv : SplitBuffers {
    Attend op;
    // A graph starts after all earlier work has finished, so the entries before each run can be read at once.
    bool in_graph;

    TANDEM_DEVICE size_t index(int row, int head, int split) const {
        return (size_t(row) * op.heads + head) * splits + split;
    }
};

template <int Width>
struct SplitKvMemory {
    KvPipeline<Width> pipeline;
    PaddedHead<Width> queries[fragment_size];
    WarpExchange exchange;
};

template <int Width>
TANDEM_DEVICE void attend_to_split(const SplitKv& p, const QueryTile& queries, int split,
                                   SplitKvMemory<Width>& memory) {
    const int first = first_tile_of(split), end = min(first_tile_of(split + 1), queries.key_tiles());
    using Sums = SplitSums<Width, 1, attention_warps>;
    const int settled = p.in_graph ? queries.first.run_begin / tile_keys : 0;
    const QueryPart<Width> query_part(p.op, queries, 0);
    Sums own;
    memory.pipeline.walk(
        KvSource<Width>(p.op.cache, queries), first, end, settled, [&] { query_part.stage(memory.queries); },
        [&](int tile, const KvTile<Width>& kv) { own.add(queries, memory.queries, tile, kv, &memory.exchange); });

    const auto store = [&](int query, Softmax softmax, auto pair_of) {
        if (!queries.has(query)) return;
        const size_t index = p.index(queries.row(query), queries.head(query), split);
        if (warp_index() == 0 && lane_index() % 4 == 0) p.softmaxes[index] = softmax;
        float* to = p.sums + index * Width + Sums::first_column() + 2 * (lane_index() % 4);
#pragma unroll
        for (int c = 0; c < Sums::own_columns; ++c) {
            at<float2>(to + c * fragment_size) = pair_of(own.sums[0][c].low);
            at<float2>(to + c * fragment_size + 8) = pair_of(own.sums[0][c].high);
        }
    };
    store(Sums::own_query(0), {own.largest[0].x, own.weight_sums[0].x}, [](float4 v) { return float2{v.x, v.y}; });
    store(Sums::own_query(0) + 8, {own.largest[0].y, own.weight_sums[0].y}, [](float4 v) { return float2{v.z, v.w}; });
}

// A graph is captured once for all positions, so the grid has a fixed size. The blocks of a KV head take the splits of
// all query tiles in turn, longest first, and those that get none return at once.
template <int Width>
__global__ void __launch_bounds__(attention_threads) gqa_split_kv(const __grid_constant__ SplitKv p) {
    extern __shared__ uint4 shared_memory[];
    release_next_kernel();
    int turn = int(blockIdx.y);
    for (int row = 0; row < p.op.rows.count;) {
        const QueryTile queries(p.op, row, row + fragment_size / p.op.group());
        const int splits = split_count(queries.last_position());
        for (; turn < splits; turn += int(gridDim.y))
            attend_to_split(p, queries, splits - 1 - turn, at<SplitKvMemory<Width>>(shared_memory));
        turn -= splits;
        row += queries.rows;
    }
}

TANDEM_DEVICE float max_up_to_lane(float value) {
#pragma unroll
    for (int distance = 1; distance < warp_size; distance *= 2)
        value = fmaxf(value, from_lane(value, max(lane_index() - distance, 0)));
    return value;
}

constexpr int merge_threads = segment_width / 2;

// A block takes one segment of a row's output, two columns a thread. Each round merges 32 splits: the lanes find one
// split's factors each, since a maximum is the same in any order, and then every thread adds its columns in order.
template <int Width>
__global__ void __launch_bounds__(merge_threads) gqa_merge_splits(const __grid_constant__ Announcing<SplitKv> launch) {
    struct alignas(16) Step {
        Merge merge;
        float weight_sum;
    };
    __shared__ Step steps_of_warp[merge_threads / warp_size][warp_size];
    __shared__ Octet segment[warp_size];
    const SplitKv& p = launch.op;
    release_next_kernel();
    const int row = int(blockIdx.y), first_column = int(blockIdx.x) * segment_width, lane = lane_index();
    const int column = first_column + 2 * int(threadIdx.x);
    const size_t first_index = p.index(row, column / Width, 0);
    const Softmax* softmaxes = p.softmaxes + first_index + lane;
    const float* parts = p.sums + first_index * Width + column % Width;
    Step* steps = steps_of_warp[warp_index()];
    int remaining = split_count(p.op.rows.at[row].position);
    wait_for_inputs();

    float largest = no_score, weight_sum = 0;
    float2 sum{};
#pragma unroll 1
    for (; remaining > 0; remaining -= warp_size, softmaxes += warp_size, parts += warp_size * Width) {
        const Softmax own = lane < remaining ? *softmaxes : Softmax{no_score, 0};
        float2 loaded[warp_size];
#pragma unroll
        for (int i = 0; i < warp_size; ++i) loaded[i] = i < remaining ? at<float2>(parts + i * Width) : float2{};
        const float up_to_own = fmaxf(largest, max_up_to_lane(own.largest));
        const float up_to_previous = from_lane(up_to_own, max(lane - 1, 0));
        steps[lane] = {Merge::of(lane > 0 ? up_to_previous : largest, own.largest), own.sum};
        largest = from_lane(up_to_own, warp_size - 1);
        sync_warp();
#pragma unroll
        for (int i = 0; i < warp_size; ++i) {
            if (i % 8 == 0 && i >= remaining) break;
            const Step step = steps[i];
            weight_sum = step.merge(weight_sum, step.weight_sum);
            sum = {step.merge(sum.x, loaded[i].x), step.merge(sum.y, loaded[i].y)};
        }
        sync_warp();
    }
    reinterpret_cast<float2*>(segment)[threadIdx.x] = {normalised(sum.x, weight_sum), normalised(sum.y, weight_sum)};
    __syncthreads();
    if (warp_index() == 0) store_activations(p.op.out, row, first_column + lane * octet_width, segment[lane]);
    announce(launch.done);
}

// The registers must hold a warp's sums twice: for this split and for the earlier ones. Where there is room, a second
// fragment of queries halves the reads of shared memory. Where there is none, two warps share the columns.
template <int Width>
constexpr int flash_fragments = spare_registers&& Width == 64 ? 2 : 1;
template <int Width>
using FlashSums = SplitSums<Width, flash_fragments<Width>, spare_registers || Width == 64 ? 1 : 2>;

template <int Width>
struct FlashMemory {
    KvPipeline<Width> pipeline;
    PaddedHead<Width> queries[FlashSums<Width>::block_queries];
};

// A warp's results over the splits so far.
template <int Width>
class MergedSplits {
public:
    static constexpr int fragments = flash_fragments<Width>;
    using Sums = FlashSums<Width>;

    TANDEM_DEVICE MergedSplits() {
#pragma unroll
        for (int f = 0; f < fragments; ++f) upper_[f] = lower_[f] = {no_score, 0};
    }

    TANDEM_DEVICE void add(const Sums& split) {
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            const Merge upper = advance(upper_[f], {split.largest[f].x, split.weight_sums[f].x});
            const Merge lower = advance(lower_[f], {split.largest[f].y, split.weight_sums[f].y});
            const auto merged = [&](float4 a, float4 b) {
                return float4{upper(a.x, b.x), upper(a.y, b.y), lower(a.z, b.z), lower(a.w, b.w)};
            };
#pragma unroll
            for (int c = 0; c < Sums::own_columns; ++c)
                sums_[f][c] = {merged(sums_[f][c].low, split.sums[f][c].low),
                               merged(sums_[f][c].high, split.sums[f][c].high)};
        }
    }

    TANDEM_DEVICE void store(const QueryTile& queries, const FloatRows& out) const {
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            const auto store_query = [&](int query, const Softmax& softmax, auto pair_of) {
                if (!queries.has(query)) return;
                float* to = out.data + size_t(queries.row(query)) * out.stride + queries.head(query) * Width +
                            Sums::first_column() + 2 * (lane_index() % 4);
#pragma unroll
                for (int i = 0; i < 2 * Sums::own_columns; ++i) {
                    const float2 pair = pair_of(i % 2 == 0 ? sums_[f][i / 2].low : sums_[f][i / 2].high);
                    at<float2>(to + 8 * i) = {normalised(pair.x, softmax.sum), normalised(pair.y, softmax.sum)};
                }
            };
            store_query(Sums::own_query(f), upper_[f], [](float4 v) { return float2{v.x, v.y}; });
            store_query(Sums::own_query(f) + 8, lower_[f], [](float4 v) { return float2{v.z, v.w}; });
        }
    }

private:
    TANDEM_DEVICE static Merge advance(Softmax& so_far, Softmax split) {
        const Merge merge = Merge::of(so_far.largest, split.largest);
        so_far = {fmaxf(so_far.largest, split.largest), merge(so_far.sum, split.sum)};
        return merge;
    }

    Softmax upper_[fragments], lower_[fragments];
    Fragment sums_[fragments][Sums::own_columns] = {};
};

// The output is floats: an int8 block of 256 spans the heads of several blocks, so another kernel quantises it.
struct Flash {
    Attend op;
    FloatRows out;
    int block_rows;
};

// Later rows have more keys, so their blocks start first. A block whose rows belong to several runs takes those in
// turn.
template <int Width>
__global__ void __launch_bounds__(attention_threads, 2) gqa_flash_attention(const __grid_constant__ Flash p) {
    using Sums = FlashSums<Width>;
    extern __shared__ uint4 shared_memory[];
    auto& memory = at<FlashMemory<Width>>(shared_memory);
    release_next_kernel();
    const int first_row = int(gridDim.y - 1 - blockIdx.y) * p.block_rows;
    const int end_row = min(first_row + p.block_rows, p.op.rows.count);
    for (int row = first_row; row < end_row;) {
        const QueryTile queries(p.op, row, end_row);
        MergedSplits<Width> merged;
        Sums own;
        int split = 0;
        const auto stage_queries = [&] {
#pragma unroll 2
            for (int first = 0; first < Sums::block_queries; first += fragment_size)
                QueryPart<Width>(p.op, queries, first).stage(memory.queries);
        };
        const auto add_tile = [&](int tile, const KvTile<Width>& kv) {
            own.add(queries, memory.queries, tile, kv);
            if (tile + 1 < min(first_tile_of(split + 1), queries.key_tiles())) return;
            merged.add(own);
            own = Sums();
            ++split;
        };
        memory.pipeline.walk(KvSource<Width>(p.op.cache, queries), 0, queries.key_tiles(), 0, stage_queries, add_tile);
        merged.store(queries, p.out);
        row += queries.rows;
    }
}

template <int Width>
void launch_split_kv(const Queue& queue, const SplitKv& p) {
    const Attend& op = p.op;
    static_assert(sizeof(SplitKvMemory<Width>) <= most_shared_bytes);
    const int most_blocks = queue.device.capabilities().multiprocessors * split_blocks_per_processor;
    const int turns = std::min(p.splits * op.rows.count, divide_up(most_blocks, op.cache.heads));
    queue.stream.launch(gqa_split_kv<Width>, {{op.cache.heads, turns}, attention_threads, sizeof(SplitKvMemory<Width>)},
                        p);
    launch_announcing(queue, gqa_merge_splits<Width>, {{op.out.width / segment_width, op.rows.count}, merge_threads},
                      p);
}

template <int Width>
void launch_flash(const Queue& queue, const Attend& op) {
    using Memory = FlashMemory<Width>;
    static_assert(sizeof(Memory) <= most_shared_bytes);
    Arena arena(queue.scratch);
    const Flash p{op, arena.take_rows(op.rows.count, op.out.width), FlashSums<Width>::block_queries / op.group()};
    queue.check_fits("gqa attend", arena);
    queue.stream.launch(gqa_flash_attention<Width>,
                        {{op.cache.heads, divide_up(op.rows.count, p.block_rows)}, attention_threads, sizeof(Memory)},
                        p);
    ops::gpu::run(queue, Quantise{op.rows.count, p.out, nullptr, 0, op.out});
}

template <int Width>
void launch(const Queue& queue, const Attend& op) {
    Arena arena(queue.scratch);
    const SplitKv split_kv{{arena, op.rows.count, op.heads, Width, op.rows.context}, op, queue.pdl.capturing()};
    if (op.rows.count <= most_split_rows && arena.used() <= queue.scratch_bytes)
        launch_split_kv<Width>(queue, split_kv);
    else
        launch_flash<Width>(queue, op);
}

}  // namespace

void run(const Queue& queue, const Attend& op) {
    op.cache.head_width == 64 ? launch<64>(queue, op) : launch<128>(queue, op);
}

}  // namespace tandem::ops::gqa::gpu
