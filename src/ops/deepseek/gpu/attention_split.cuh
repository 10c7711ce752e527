// Attention over one split of 64 keys (32 on AMD), for a block's tile of heads. Decode and prefill are both made of
// these steps.
//
// Heads are the rows of the matrix products, and a key, unpacked once to binary16 in shared memory, serves all of them
// as key and as value.
//
// Order: a score is a chain of 32 MMA instructions over ascending columns. Four threads share a head's softmax, each
// adding its quarter of the weights in ascending order, and join by a butterfly. A weighted sum is a chain of
// instructions over ascending keys, from zero.
#pragma once

#include "ops/core/gpu/store_activations.cuh"
#include "ops/deepseek/gpu/key_quarters.cuh"

namespace tandem::ops::deepseek::gpu {

constexpr int split_keys = keys_in_split(small_shared_memory);
constexpr int attention_warps = split_keys / 8;  // four threads unpack a key
constexpr int attention_threads = attention_warps * warp_size;
constexpr int warp_columns = head_width / attention_warps;  // of the weighted sums

// The keys that a row sees: its window in ascending position, then its compressed rows in ascending index.
struct KeyList {
    Row row;
    int row_index, window_count, count;

    TANDEM_DEVICE KeyList(const Attend& op, int index) : row(op.rows.at[index]), row_index(index) {
        const int visible = op.compressed.visible(row.position);
        window_count = op.window_count(row);
        count = window_count + (op.selected != nullptr ? min(visible, op.top_k) : visible);
    }
    TANDEM_DEVICE int splits() const { return divide_up(count, split_keys); }
    // The key that this thread helps to unpack. Places beyond the end repeat the last key, and get no weight.
    TANDEM_DEVICE int own_place(int split) const { return min(split * split_keys + int(threadIdx.x) / 4, count - 1); }
    TANDEM_DEVICE bool in_window(int split) const { return own_place(split) < window_count; }
    TANDEM_DEVICE const std::byte* own_key(const Attend& op, int split) const {
        const int place = own_place(split) - window_count;
        if (place < 0) return op.window.entry(row, row_index, op.window_end(row) + place);
        return op.compressed.entry(row,
                                   op.selected != nullptr ? op.selected[size_t(row_index) * op.top_k + place] : place);
    }
};

// This lane's rotation in the last quarter of a query, which holds the rotated tail.
TANDEM_DEVICE Rope query_rope(const Attend& op, const KeyList& list) {
    return {op.frequencies, list.row.position, 384 + 4 * lane_index(), head_width};
}

struct Softmax {
    float largest, sum;

    // Takes in a split's softmax. Gives the factors for the weighted sum so far (x) and for the split's (y).
    TANDEM_DEVICE float2 merge(Softmax split) {
        const float top = fmaxf(largest, split.largest);
        const float2 factors{device_exponential(largest - top), device_exponential(split.largest - top)};
        largest = top;
        sum = merged(sum, split.sum, factors);
        return factors;
    }
    TANDEM_DEVICE static float merged(float so_far, float split, float2 factors) {
        return fmaf(split, factors.y, so_far * factors.x);
    }
};

// A block's shared memory. Rows are padded by 16 bytes, which spreads eight of them over the banks.
template <int HeadTiles>
struct alignas(16) SplitTiles {
    static constexpr int heads = 16 * HeadTiles;

    uint16_t keys[split_keys][head_width + 8];
    uint16_t queries[heads][head_width + 8];
    float scores[heads][split_keys + 8];
    uint16_t weights[heads][split_keys + 8];
    float2 factors[heads];

    // rope(N(query)), or for V4.1 rope(query). Heads beyond the last repeat it.
    template <Version V>
    TANDEM_DEVICE void prepare_queries(const Attend& op, const KeyList& list, const Rope& rope, int first_head) {
        const int lane = lane_index();
#pragma unroll 4
        for (int i = 0; i < heads / attention_warps; ++i) {
            const int head = warp_index() + i * attention_warps;
            const float* query = op.queries.data + size_t(list.row_index) * op.queries.stride +
                                 min(first_head + head, op.heads - 1) * head_width + 4 * lane;
            float4 parts[4];
            float squares = 0;
#pragma unroll
            for (int j = 0; j < 4; ++j) parts[j] = at<float4>(query + 128 * j);
#pragma unroll
            for (int j = 0; j < 4; ++j) squares = add_products(parts[j], parts[j], squares);
            const float factor = V == Version::V4 ? inverse_rms(sum_of_lanes(squares), head_width, op.epsilon) : 1;
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                const float4 v = j == 3 ? rope(parts[j] * factor) : parts[j] * factor;
                const auto pack = [](float a, float b) {
                    return V == Version::V4 ? pack_halves(a, b) : pack_saturated_halves(a, b);
                };
                at<uint2>(&queries[head][128 * j + 4 * lane]) = {pack(v.x, v.y), pack(v.z, v.w)};
            }
        }
    }

    TANDEM_DEVICE void score() {
        constexpr int side = HeadTiles == 1 ? 1 : 2;  // a warp takes side × side tiles
        constexpr int key_groups = split_keys / (8 * side);
        static_assert(key_groups * (HeadTiles / side) == attention_warps);
        const int lane = lane_index();
        const int first_head = warp_index() / key_groups * 16 * side, first_key = warp_index() % key_groups * 8 * side;
        float4 dots[side][side] = {};
#pragma unroll 4
        for (int column = 0; column < head_width; column += 32) {
            uint4 key[side];
#pragma unroll
            for (int k = 0; k < side; ++k)
                key[k] = load_tiles([&](int l) { return &keys[first_key + 8 * k + l % 8][column + l / 8 * 8]; });
#pragma unroll
            for (int h = 0; h < side; ++h) {
                const auto query = [&](int from) {
                    return load_tiles([&](int l) { return &queries[first_head + 16 * h + l % 16][from + l / 16 * 8]; });
                };
                const uint4 first = query(column), second = query(column + 16);
#pragma unroll
                for (int k = 0; k < side; ++k)
                    dots[h][k] = multiply_halves(second, {key[k].z, key[k].w},
                                                 multiply_halves(first, {key[k].x, key[k].y}, dots[h][k]));
            }
        }
#pragma unroll
        for (int i = 0; i < side * side; ++i) {
            const float4 scaled = dots[i / side][i % side] * 0.0441941738F;  // 512^(-1/2)
            const int head = first_head + 16 * (i / side) + lane / 4, key = first_key + 8 * (i % side) + 2 * (lane % 4);
            at<float2>(&scores[head][key]) = {scaled.x, scaled.y};
            at<float2>(&scores[head + 8][key]) = {scaled.z, scaled.w};
        }
    }

    // Thread 4h + q works on head h, if the tile has one.
    TANDEM_DEVICE static bool weighs() { return threadIdx.x < 4 * heads; }
    TANDEM_DEVICE Softmax weigh(int live_keys) {
        const int head = int(threadIdx.x) / 4, first = 4 * (int(threadIdx.x) % 4);
        float4 own[split_keys / 16];
        float largest = -INFINITY;
#pragma unroll
        for (int i = 0; i < split_keys / 16; ++i) {
            const int key = first + 16 * i;
            const float4 s = at<float4>(&scores[head][key]);
            own[i] = {key < live_keys ? s.x : -INFINITY, key + 1 < live_keys ? s.y : -INFINITY,
                      key + 2 < live_keys ? s.z : -INFINITY, key + 3 < live_keys ? s.w : -INFINITY};
            largest = fmaxf(largest, fmaxf(fmaxf(own[i].x, own[i].y), fmaxf(own[i].z, own[i].w)));
        }
        largest = max_of_lanes<4>(largest);
        float sum = 0;
#pragma unroll
        for (int i = 0; i < split_keys / 16; ++i) {
            const float4 w{device_exponential(own[i].x - largest), device_exponential(own[i].y - largest),
                           device_exponential(own[i].z - largest), device_exponential(own[i].w - largest)};
            sum = sum + w.x + w.y + w.z + w.w;
            at<uint2>(&weights[head][first + 16 * i]) = {pack_halves(w.x, w.y), pack_halves(w.z, w.w)};
        }
        return {largest, sum_of_lanes<4>(sum)};
    }

    // Calls take(head tile, column tile, sums) for this warp's columns.
    template <class Take>
    TANDEM_DEVICE void sum_values(Take take) const {
        constexpr int held = 4;  // column tiles whose values stay in registers
        constexpr int loads = split_keys / 32;
#pragma unroll
        for (int first = 0; first < warp_columns / 8; first += held) {
            uint4 values[held][loads];
#pragma unroll
            for (int i = 0; i < loads * held; ++i)
                values[i / loads][i % loads] = load_tiles_transposed([&](int l) {
                    return &keys[32 * (i % loads) + l][warp_index() * warp_columns + 8 * (first + i / loads)];
                });
#pragma unroll
            for (int tile = 0; tile < HeadTiles; ++tile) {
                float4 sums[held] = {};
#pragma unroll
                for (int step = 0; step < split_keys / 16; ++step) {
                    const uint4 weight =
                        load_tiles([&](int l) { return &weights[16 * tile + l % 16][16 * step + l / 16 * 8]; });
#pragma unroll
                    for (int i = 0; i < held; ++i) {
                        const uint4 v = values[i][step / 2];
                        sums[i] = multiply_halves(weight, step % 2 == 0 ? uint2{v.x, v.y} : uint2{v.z, v.w}, sums[i]);
                    }
                }
#pragma unroll
                for (int i = 0; i < held; ++i) take(tile, first + i, sums[i]);
            }
        }
    }
};

}  // namespace tandem::ops::deepseek::gpu
