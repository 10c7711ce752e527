// Attention over gathered keys. See Attend for the formula, and attention_split.cuh for one split.
//
// Order: starting from the sink, the splits of a row's key list are merged in ascending order. Decode has too few rows
// to fill the device, so it gives each split a block and merges afterwards. Prefill walks them in one block.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/store_activations.cuh"
#include "ops/deepseek/gpu/attention_split.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {
namespace {

constexpr int halves_per_head = head_width / segment_width;

// Each warp normalises half a head, undoes its RoPE and stores it. Even warps take the first half.
class HeadWriter {
public:
    TANDEM_DEVICE HeadWriter(const Attend& op, const KeyList& list)
        : low_(op.frequencies, -list.row.position, column(), head_width),
          high_(op.frequencies, -list.row.position, column() + 4, head_width) {}

    TANDEM_DEVICE static int column() { return int(threadIdx.x) % (halves_per_head * warp_size) * octet_width; }
    TANDEM_DEVICE void write(const Attend& op, int row, int head, Octet sums, float total) const {
        const float factor = 1.0F / total;
        Octet x{low_(sums.low * factor), high_(sums.high * factor)};
        if (op.version == Version::V41) {
            const int exponent = fp8_exponent(
                max_of_lanes<v41_fp8_block / octet_width>(fmaxf(largest_magnitude(x.low), largest_magnitude(x.high))));
            const auto rounded = [&](float4 v) {
                return float4{fp8_rounded(v.x, exponent), fp8_rounded(v.y, exponent), fp8_rounded(v.z, exponent),
                              fp8_rounded(v.w, exponent)};
            };
            x = {rounded(x.low), rounded(x.high)};
        }
        store_activations(op.out, row, head * head_width + column(), x);
    }

private:
    Rope low_, high_;
};

struct Splits : SplitBuffers {
    Attend op;

    TANDEM_DEVICE Softmax& softmax(size_t index) const { return reinterpret_cast<Softmax*>(softmaxes)[index]; }
    TANDEM_DEVICE size_t index(int row, int head, int split) const {
        return (size_t(row) * op.heads + head) * splits + split;
    }
};

template <Version V>
__global__ void __launch_bounds__(attention_threads) attend_one_split(const __grid_constant__ Splits p) {
    extern __shared__ uint4 shared_memory[];
    auto& tiles = at<SplitTiles<1>>(shared_memory);
    release_next_kernel();
    const Attend& op = p.op;
    const int split = int(blockIdx.x), first_head = 16 * int(blockIdx.y), row = int(blockIdx.z);
    const KeyList list(op, row);
    const Rope rope = query_rope(op, list);
    const std::byte* entry = op.selected == nullptr ? list.own_key(op, split) : nullptr;
    wait_for_inputs();
    if (split >= list.splits()) return;

    const KeyQuarter<V> key(entry != nullptr ? entry : list.own_key(op, split), list.in_window(split));
    tiles.template prepare_queries<V>(op, list, rope, first_head);
    key.unpack(tiles.keys[threadIdx.x / 4]);
    __syncthreads();
    tiles.score();
    __syncthreads();
    if (tiles.weighs()) {
        const Softmax softmax = tiles.weigh(list.count - split * split_keys);
        const int head = first_head + int(threadIdx.x) / 4;
        if (threadIdx.x % 4 == 0 && head < op.heads) p.softmax(p.index(row, head, split)) = softmax;
    }
    __syncthreads();
    tiles.sum_values([&](int, int column_tile, float4 sums) {
        const int head = first_head + lane_index() / 4;
        float* to = p.sums + warp_index() * warp_columns + 8 * column_tile + 2 * (lane_index() % 4);
        if (head < op.heads) at<float2>(to + p.index(row, head, split) * head_width) = {sums.x, sums.y};
        if (head + 8 < op.heads) at<float2>(to + p.index(row, head + 8, split) * head_width) = {sums.z, sums.w};
    });
}

TANDEM_DEVICE float4 merged(float4 so_far, float4 split, float2 first_factors, float2 second_factors) {
    return {Softmax::merged(so_far.x, split.x, first_factors), Softmax::merged(so_far.y, split.y, first_factors),
            Softmax::merged(so_far.z, split.z, second_factors), Softmax::merged(so_far.w, split.w, second_factors)};
}

__global__ void __launch_bounds__(halves_per_head* warp_size, 1)
    merge_splits(const __grid_constant__ Announcing<Splits> announcing) {
    const Splits& p = announcing.op;
    constexpr int in_flight = 10;
    release_next_kernel();
    const Attend& op = p.op;
    const int head = int(blockIdx.x), row = int(blockIdx.y);
    const KeyList list(op, row);
    const HeadWriter writer(op, list);
    Softmax softmax{op.sinks[head], 1};
    wait_for_inputs();
    Octet sums{};
    for (int first = 0; first < list.splits(); first += in_flight) {
        Softmax softmaxes[in_flight];
        Octet parts[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; ++i) {
            const size_t index = p.index(row, head, min(first + i, list.splits() - 1));
            softmaxes[i] = p.softmax(index);
            parts[i] = load_octet(p.sums + index * head_width + HeadWriter::column());
        }
#pragma unroll
        for (int i = 0; i < in_flight; ++i) {
            if (first + i >= list.splits()) continue;
            const float2 factors = softmax.merge(softmaxes[i]);
            sums = {merged(sums.low, parts[i].low, factors, factors),
                    merged(sums.high, parts[i].high, factors, factors)};
        }
    }
    writer.write(op, row, head, sums, softmax.sum);
    announce(announcing.done);
}

template <Version V, int HeadTiles>
__global__ void __launch_bounds__(attention_threads, 1) attend_all_splits(const __grid_constant__ Attend op) {
    using Tiles = SplitTiles<HeadTiles>;
    extern __shared__ uint4 shared_memory[];
    auto& tiles = at<Tiles>(shared_memory);
    begin_kernel();
    const int row = int(blockIdx.x), first_head = Tiles::heads * int(blockIdx.y), lane = lane_index();
    const KeyList list(op, row);

    // Finding a key takes two dependent loads, so the four threads of a key look up four splits at once.
    uintptr_t addresses = 0;
    const auto fetch = [&](int split) {
        if (split % 4 == 0) addresses = reinterpret_cast<uintptr_t>(list.own_key(op, split + lane % 4));
        return KeyQuarter<V>(reinterpret_cast<const std::byte*>(from_lane(addresses, (lane & ~3) + split % 4)),
                             list.in_window(split));
    };
    KeyQuarter<V> key = fetch(0);
    tiles.template prepare_queries<V>(op, list, query_rope(op, list), first_head);
    Softmax softmax{op.sinks[min(first_head + int(threadIdx.x) / 4, op.heads - 1)], 1};
    float4 sums[HeadTiles][warp_columns / 8] = {};
    for (int split = 0; split < list.splits(); ++split) {
        key.unpack(tiles.keys[threadIdx.x / 4]);
        if (split + 1 < list.splits()) key = fetch(split + 1);
        __syncthreads();
        tiles.score();
        __syncthreads();
        if (tiles.weighs()) {
            const float2 factors = softmax.merge(tiles.weigh(list.count - split * split_keys));
            if (lane % 4 == 0) tiles.factors[threadIdx.x / 4] = factors;
        }
        __syncthreads();
        tiles.sum_values([&](int tile, int column_tile, float4 part) {
            const float2* factors = &tiles.factors[16 * tile + lane / 4];
            sums[tile][column_tile] = settled(merged(sums[tile][column_tile], part, factors[0], factors[8]));
        });
        __syncthreads();
    }

    // The keys and queries are no longer needed, so their memory passes the sums over to lanes that hold octets.
    using SumRow = float[head_width + 8];
    static_assert(sizeof(SumRow) * Tiles::heads <= sizeof tiles.keys + sizeof tiles.queries);
    auto* staged = reinterpret_cast<SumRow*>(shared_memory);
#pragma unroll
    for (int i = 0; i < HeadTiles * warp_columns / 8; ++i) {
        const int tile = i / (warp_columns / 8), column_tile = i % (warp_columns / 8);
        const int column = warp_index() * warp_columns + 8 * column_tile + 2 * (lane % 4);
        const float4 v = sums[tile][column_tile];
        at<float2>(&staged[16 * tile + lane / 4][column]) = {v.x, v.y};
        at<float2>(&staged[16 * tile + lane / 4 + 8][column]) = {v.z, v.w};
    }
    if (tiles.weighs() && lane % 4 == 0) tiles.factors[threadIdx.x / 4].x = softmax.sum;
    __syncthreads();
    const HeadWriter writer(op, list);
    const int heads = min(Tiles::heads, op.heads - first_head);
#pragma unroll 2
    for (int head = warp_index() / halves_per_head; head < heads; head += attention_warps / halves_per_head)
        writer.write(op, row, first_head + head, load_octet(&staged[head][HeadWriter::column()]),
                     tiles.factors[head].x);
}

template <Version V, int HeadTiles>
void launch_all_splits(const Queue& queue, const Attend& op) {
    using Tiles = SplitTiles<HeadTiles>;
    queue.stream.launch(attend_all_splits<V, HeadTiles>,
                        {{op.rows.count, divide_up(op.heads, Tiles::heads)}, attention_threads, sizeof(Tiles)}, op);
}

template <Version V>
void launch_attention(const Queue& queue, const Attend& op) {
    const int visible = op.compressed.visible(op.rows.context - 1);
    const int keys = op.window_length + (op.sees_run ? op.rows.count : 0) +
                     (op.selected != nullptr ? std::min(visible, op.top_k) : visible);
    Arena arena(queue.scratch);
    const Splits splits{{arena, op.rows.count, op.heads, divide_up(keys, split_keys)}, op};
    if (op.rows.count <= most_split_rows && arena.used() <= queue.scratch_bytes) {
        queue.stream.launch(
            attend_one_split<V>,
            {{splits.splits, divide_up(op.heads, 16), op.rows.count}, attention_threads, sizeof(SplitTiles<1>)},
            splits);
        launch_announcing(queue, merge_splits, {{op.heads, op.rows.count}, halves_per_head * warp_size}, splits);
        return;
    }
    constexpr int most_tiles = small_shared_memory ? 1 : 4;
    static_assert(sizeof(SplitTiles<1>) <= 64 << 10 || !small_shared_memory);
    const bool fills_device = op.rows.count * divide_up(op.heads, 16) > queue.device.capabilities().multiprocessors;
    const bool many_heads = fills_device && std::min(op.heads, queue.tiles.attention_heads) > 32 &&
                            sizeof(SplitTiles<most_tiles>) <= queue.device.capabilities().shared_limit;
    many_heads ? launch_all_splits<V, most_tiles>(queue, op) : launch_all_splits<V, 1>(queue, op);
}

}  // namespace

void run(const Queue& queue, const Attend& op) {
    op.version == Version::V4 ? launch_attention<Version::V4>(queue, op) : launch_attention<Version::V41>(queue, op);
}

}  // namespace tandem::ops::deepseek::gpu
