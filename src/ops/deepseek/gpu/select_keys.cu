// The indexer, in three kernels: round the queries, score the keys, list the best. See SelectKeys.
//
// FP4 values are exact in bfloat16, so the dot products run on the tensor cores. A warp keeps 32 keys in registers as
// the left matrix and passes the heads of each row by them, eight at a time. Lane (g, t) supplies values 32t to 32t +
// 31 of its keys and heads, which share an exponent. Rounded queries are [row][head / 8][4][lane], 16 bytes each.
//
// Order: a dot product is a chain of eight MMA instructions. Lane t adds heads 2t and 2t + 1 of each eight in
// ascending order, and the four lanes join by a butterfly. Only the sums are stored, for a bounded number of rows at a
// time. A row that candidates limit has keys of its own, so it shares none, and its scores are stored by choice.
#include "ops/core/gpu/radix_select.cuh"
#include "ops/deepseek/gpu/family.h"
#include "ops/deepseek/gpu/key_rounding.cuh"

namespace tandem::ops::deepseek::gpu {
namespace {

constexpr int head_tile = IndexBuffers::head_tile;
constexpr int index_steps = index_width / 16;
constexpr int query_vectors = head_tile * index_width / 8;  // of a tile of heads
constexpr int key_tiles = 2;
constexpr int warp_keys = 16 * key_tiles;
constexpr int score_warps = 4;
constexpr int block_keys = score_warps * warp_keys;

struct Selection : IndexBuffers {
    SelectKeys op;
    int rows_per_block;
    int first_row = 0, end_row = 0;

    TANDEM_DEVICE uint4* queries_of(size_t tile) const {
        return reinterpret_cast<uint4*>(queries) + tile * query_vectors;
    }
};

__global__ void __launch_bounds__(head_tile* warp_size) round_queries(const Selection p) {
    release_next_kernel();
    const SelectKeys& op = p.op;
    const int row = int(blockIdx.x), lane = lane_index();
    const int position = op.rows.at[row].position;
    const Rope rope(op.frequencies, position, 4 * lane, index_width);
    wait_for_inputs();
    if (op.keys.visible(position) <= op.top_k) return;
    const int head = int(blockIdx.y) * head_tile + warp_index(), read_head = min(head, op.heads - 1);
    const float4 query =
        at<float4>(op.queries.data + size_t(row) * op.queries.stride + read_head * index_width + 4 * lane);
    const float weight = op.head_weights.data[size_t(row) * op.head_weights.stride + read_head];
    const Fp4Quad rounded = round_to_fp4(op.version == Version::V4 ? hadamard(rope(query)) : rope(query));

    const size_t tile = size_t(row) * p.head_tiles + blockIdx.y;
    const int step = lane % index_steps;
    uint4* vector = p.queries_of(tile) + step / 2 * warp_size + 4 * warp_index() + lane / index_steps;
    reinterpret_cast<uint2*>(vector)[step % 2] = Fp4Bfloats(rounded.exponent)(rounded.codes);
    if (lane == 0)
        p.weights[tile * head_tile + warp_index()] =
            head < op.heads ? weight / sqrtf(float(op.heads * index_width)) : 0;
}

using KeyOperands = uint4[key_tiles][index_steps];

// key_at(i) gives the warp's key i.
template <class KeyAt>
TANDEM_DEVICE void load_keys(KeyAt key_at, KeyOperands& operands) {
    const int g = lane_index() / 4, t = lane_index() % 4;
#pragma unroll
    for (int part = 0; part < 2 * key_tiles; ++part) {
        const auto& key = at<PackedIndexKey>(key_at(8 * part + g));
        const Fp4Bfloats as_bfloats(key.exponents[t]);
#pragma unroll
        for (int step = 0; step < index_steps; ++step) {
            const uint32_t word = at<uint32_t>(key.codes + 16 * t + step / 2 * 4);
            const uint2 values = as_bfloats(word >> (16 * (step % 2)));
            uint4& operand = operands[part / 2][step];
            (part % 2 == 0 ? operand.x : operand.y) = values.x;
            (part % 2 == 0 ? operand.z : operand.w) = values.y;
        }
    }
}

// Lane (g, t) gets the score of key 8t + g.
TANDEM_DEVICE float score_row(const Selection& p, int row, const KeyOperands& keys) {
    const int lane = lane_index();
    float sums[2 * key_tiles] = {};
#pragma unroll 2
    for (int head_tile_index = 0; head_tile_index < p.head_tiles; ++head_tile_index) {
        const size_t tile = size_t(row) * p.head_tiles + head_tile_index;
        const float2 weights = at<float2>(p.weights + tile * head_tile + 2 * (lane % 4));
        float4 dots[key_tiles] = {};
#pragma unroll
        for (int step = 0; step < index_steps; step += 2) {
            const uint4 query = p.queries_of(tile)[step / 2 * warp_size + lane];
#pragma unroll
            for (int i = 0; i < key_tiles; ++i) {
                dots[i] = multiply_bfloats(keys[i][step], {query.x, query.y}, dots[i]);
                dots[i] = multiply_bfloats(keys[i][step + 1], {query.z, query.w}, dots[i]);
            }
        }
        const auto add = [&](float& sum, float first, float second) {
            sum = fmaf(weights.y, fmaxf(second, 0), fmaf(weights.x, fmaxf(first, 0), sum));
        };
#pragma unroll
        for (int i = 0; i < key_tiles; ++i) {
            add(sums[2 * i], dots[i].x, dots[i].y);
            add(sums[2 * i + 1], dots[i].z, dots[i].w);
        }
    }
    float own = 0;
#pragma unroll
    for (int part = 0; part < 2 * key_tiles; ++part) {
        const float sum = sum_of_lanes<4>(sums[part]);
        if (lane % 4 == part) own = sum;
    }
    return own;
}

__global__ void __launch_bounds__(score_warps* warp_size, 3) score_keys(const Selection p) {
    begin_kernel();
    const SelectKeys& op = p.op;
    const int first_row = p.first_row + int(blockIdx.y) * p.rows_per_block;
    const int end_row = min(first_row + p.rows_per_block, p.end_row);
    for (int begin = first_row; begin < end_row;) {
        // The rows of one run share their keys.
        const Row row = op.rows.at[begin];
        int end = min(end_row, begin + row.run_end - row.position);
        if (op.candidates.limit(op.keys.visible(row.position + end - 1 - begin))) end = begin + 1;
        const int last_visible = op.keys.visible(row.position + end - 1 - begin),
                  most = op.candidates.choices(last_visible);
        for (int first = int(blockIdx.x) * block_keys + warp_index() * warp_keys; first < most && most > op.top_k;
             first += int(gridDim.x) * block_keys) {
            KeyOperands keys;
            // Keys from `most` on repeat the last.
            load_keys(
                [&](int i) {
                    return op.keys.entry(row, op.candidates.key_of(begin, last_visible, min(first + i, most - 1)));
                },
                keys);
            const int key = first + 8 * (lane_index() % 4) + lane_index() / 4;
            for (int r = begin; r < end; ++r) {
                const int visible = min(op.keys.visible(row.position + r - begin), most);
                if (visible <= op.top_k || first >= visible) continue;
                const float score = score_row(p, r, keys);
                if (key < visible) p.scores[size_t(r - p.first_row) * p.score_stride + key] = score;
            }
        }
        begin = end;
    }
}

// Calls take(place, i) for the `wanted` largest of `count` keys, with places in ascending order of i.
template <class KeyOf, class Take>
TANDEM_DEVICE void list_largest(int count, int wanted, KeyOf key_of, Take take) {
    __shared__ int2 of_warp[warp_size];
    const int lane = lane_index();
    const Level<uint32_t> level = find_level(count, uint32_t(wanted), key_of, [](int) { return 1U; });

    // Each warp lists a stretch of the keys, after counting those above the level (x) and at it (y).
    const int stretch = round_up(divide_up(count, warp_count()), warp_size);
    const int begin = warp_index() * stretch, end = min(begin + stretch, count);
    int2 own{};
    for (int i = begin + lane; i < end; i += warp_size)
        own = {own.x + (key_of(i) > level.key), own.y + (key_of(i) == level.key)};
    own = {sum_of_lanes(own.x), sum_of_lanes(own.y)};
    if (lane == 0) of_warp[warp_index()] = own;
    __syncthreads();
    const int2 earlier = lane < warp_index() ? of_warp[lane] : int2{};
    int above = sum_of_lanes(earlier.x), equal = sum_of_lanes(earlier.y);
    for (int first = begin; first < end; first += warp_size) {
        const int i = first + lane;
        const uint32_t key = i < end ? key_of(i) : 0;
        const uint32_t are_above = lanes_where(key > level.key), are_equal = lanes_where(i < end && key == level.key);
        const uint32_t lower_lanes = (1U << lane) - 1;
        const int equal_before = equal + __popc(are_equal & lower_lanes);
        if (key > level.key || ((are_equal >> lane & 1) != 0 && equal_before < int(level.missing)))
            take(above + __popc(are_above & lower_lanes) + min(equal_before, int(level.missing)), i);
        above += __popc(are_above);
        equal += __popc(are_equal);
    }
}

// A second block for each row lists its candidates, if the operation makes those.
__global__ void __launch_bounds__(1024) list_best(const Selection p) {
    release_next_kernel();
    const SelectKeys& op = p.op;
    const Candidates& candidates = op.candidates;
    const int row = p.first_row + int(blockIdx.x);
    const int visible = op.keys.visible(op.rows.at[row].position), count = candidates.choices(visible);
    wait_for_inputs();
    const float* scores = p.scores + size_t(blockIdx.x) * p.score_stride;
    if (blockIdx.y == 1) {
        if (!candidates.leave_out(visible)) return;
        const int size = candidates.block_keys, blocks = divide_up(visible, size);
        const auto key_of = [&](int block) {
            if (block == blocks - 1) return UINT32_MAX;
            uint32_t best = 0;
            for (int i = 0; i < size; ++i) best = max(best, ordered_key(scores[block * size + i]));
            return best;
        };
        return list_largest(blocks, candidates.count, key_of,
                            [&](int place, int block) { candidates.of(row)[place] = block; });
    }
    const auto take = [&](int place, int choice) {
        op.selected[size_t(row) * op.top_k + place] = candidates.key_of(row, visible, choice);
    };
    if (count > op.top_k)
        return list_largest(
            count, op.top_k, [&](int i) { return ordered_key(scores[i]); }, take);
    for (int i = int(threadIdx.x); i < count; i += int(blockDim.x)) take(i, i);
}

}  // namespace

void run(const Queue& queue, const SelectKeys& op) {
    Arena arena(queue.scratch);
    const bool decoding = op.rows.count <= max_decode_rows;
    Selection p{
        {arena, op.rows.count, op.heads, op.rows.context / op.keys.ratio}, op, decoding ? 1 : queue.tiles.index_rows};
    queue.check_fits("select_keys", arena);
    queue.stream.launch(round_queries, {{op.rows.count, p.head_tiles}, head_tile * warp_size}, p);

    const int most_keys =
        op.candidates.limit(p.score_stride) ? op.candidates.count * op.candidates.block_keys : p.score_stride;
    const int key_blocks = std::min(divide_up(most_keys, block_keys), 3 * queue.device.capabilities().multiprocessors);
    const int rows_per_pass = int(IndexBuffers::most_scores / p.score_stride);
    for (p.first_row = 0; p.first_row < op.rows.count; p.first_row = p.end_row) {
        p.end_row = std::min(p.first_row + rows_per_pass, op.rows.count);
        const int rows = p.end_row - p.first_row;
        queue.stream.launch(score_keys, {{key_blocks, divide_up(rows, p.rows_per_block)}, score_warps * warp_size}, p);
        queue.stream.launch(list_best, {{rows, op.candidates.listed_here ? 2 : 1}, rows < 512 ? 1024 : 256}, p);
    }
}

}  // namespace tandem::ops::deepseek::gpu
