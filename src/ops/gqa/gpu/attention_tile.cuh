// The step that decode and prefill attention share: up to a block's worth of queries against a tile of 64 keys.
//
// A query is one head of one row. The queries that read the same KV head are the rows of the tensor-core products,
// so each key is loaded once for all heads of its group and for neighbouring rows of a run.
//
// Order: the query is binary16(rope(query) · scale · log2 e), and a score is a chain of tensor-core instructions over
// ascending columns. Within a split, each tile raises the running maximum, rescales the running sums, and adds to them
// the weights binary16(2^(score - maximum)) times the values, 16 keys at a time in ascending order. The sum of the
// weights is one more column, whose values are 1. A key beyond a query's position has weight 0, and changes no bit.
#pragma once

#include "ops/core/gpu/store_activations.cuh"
#include "ops/gqa/gpu/family.h"

namespace tandem::ops::gqa::gpu {

constexpr int attention_warps = 4;
constexpr int attention_threads = attention_warps * warp_size;
constexpr int fragment_size = 16;  // a tensor-core instruction takes 16 queries by 16 keys or columns
// The maximum before any key. It is finite, so that the difference of two maxima is always a number.
constexpr float no_score = -1e30F;

// Adjacent rows of one run, with the heads of the KV head blockIdx.x. Query q is head q % group of row q / group.
struct QueryTile {
    Row first;
    int first_row, rows, group;

    TANDEM_DEVICE QueryTile(const Attend& op, int row, int row_limit)
        : first(op.rows.at[row]),
          first_row(row),
          rows(min(first.run_end - first.position, min(row_limit, op.rows.count) - row)),
          group(op.group()) {}

    TANDEM_DEVICE static int kv_head() { return int(blockIdx.x); }
    TANDEM_DEVICE bool has(int query) const { return query < rows * group; }
    TANDEM_DEVICE int row(int query) const { return first_row + query / group; }
    TANDEM_DEVICE int head(int query) const { return kv_head() * group + query % group; }
    TANDEM_DEVICE int position(int query) const { return first.position + min(query / group, rows - 1); }
    TANDEM_DEVICE int last_position() const { return first.position + rows - 1; }
    TANDEM_DEVICE int key_tiles() const { return last_position() / tile_keys + 1; }
};

// Heads in shared memory. The 16 bytes of padding spread eight of them over the banks.
template <int Width>
using PaddedHead = uint16_t[Width + 8];

// A thread's part of 16 queries. It can be constructed before the queries themselves are ready.
template <int Width>
class QueryPart {
public:
    TANDEM_DEVICE QueryPart(const Attend& op, const QueryTile& queries, int first_query)
        : first_query_(first_query), scale_(op.scale * 1.44269504F) {
#pragma unroll
        for (int i = 0; i < count; ++i) {
            const int query = own_query(i), position = queries.position(query);
            const size_t offset = size_t(queries.row(query)) * op.queries.stride + queries.head(query) * Width;
            quads_[i] = {queries.has(query) ? op.queries.data + offset + column() : nullptr,
                         {op.frequencies[column() / 2], position},
                         {op.frequencies[column() / 2 + 1], position}};
        }
    }

    // Rotates, scales and rounds. Places beyond the tile's last query get zeros.
    TANDEM_DEVICE void stage(PaddedHead<Width>* staged) const {
#pragma unroll
        for (int i = 0; i < count; ++i) {
            float4 v = quads_[i].from != nullptr ? at<float4>(quads_[i].from) : float4{};
            quads_[i].first.apply(v.x, v.y);
            quads_[i].second.apply(v.z, v.w);
            v = v * scale_;
            at<uint2>(&staged[own_query(i)][column()]) = {pack_saturated_halves(v.x, v.y),
                                                          pack_saturated_halves(v.z, v.w)};
        }
    }

private:
    static constexpr int threads_per_head = Width / 4;
    static constexpr int count = fragment_size * threads_per_head / attention_threads;

    TANDEM_DEVICE static int column() { return int(threadIdx.x) % threads_per_head * 4; }
    TANDEM_DEVICE int own_query(int i) const {
        return first_query_ + (i * attention_threads + int(threadIdx.x)) / threads_per_head;
    }

    struct Quad {
        const float* from = nullptr;
        Rotation first{0, 0}, second{0, 0};
    };
    int first_query_;
    float scale_;
    Quad quads_[count];
};

template <int Width>
struct alignas(16) KvTile {
    PaddedHead<Width> keys[tile_keys], values[tile_keys];
};

// Copies tiles of the queries' KV head from the cache's pages into shared memory.
template <int Width>
class KvSource {
public:
    TANDEM_DEVICE KvSource(const KvCache& cache, const QueryTile& queries)
        : pages_(queries.first.pages),
          offset_(cache.head_offset(queries.kv_head()) + 2 * column()),
          last_position_(queries.last_position()) {}

    // Beyond the last tile it gives the last page, so that a caller can look ahead.
    TANDEM_DEVICE const std::byte* page_of(int tile) const {
        return pages_[unsigned(min(tile * tile_keys, last_position_)) / page_tokens];
    }

    // Entries beyond the last query's position may hold NaN, which a weight of 0 would not hide. Their places repeat
    // the last valid entry.
    TANDEM_DEVICE void start_loading(KvTile<Width>& to, int tile, const std::byte* page) const {
        constexpr unsigned entry_bytes = 2 * Width;
        const std::byte* keys = page + offset_ + unsigned(tile * tile_keys) % page_tokens * entry_bytes;
        const auto last = unsigned(last_position_ - tile * tile_keys);
#pragma unroll
        for (unsigned place = 0; place < tile_keys; place += attention_threads / threads_per_head) {
            const unsigned key = place + threadIdx.x / threads_per_head;
            const std::byte* entry = keys + (key < last ? key : last) * entry_bytes;
            start_copy<16>(&to.keys[key][column()], entry);
            start_copy<16>(&to.values[key][column()], entry + page_tokens * entry_bytes);
        }
    }

private:
    static constexpr unsigned threads_per_head = Width / 8;
    TANDEM_DEVICE static unsigned column() { return threadIdx.x % threads_per_head * 8; }

    std::byte* const* pages_;
    size_t offset_;
    int last_position_;
};

// A ring of tiles in shared memory, which loads the next ones while the block works on one.
template <int Width>
struct KvPipeline {
    static constexpr int stages = !copies_in_background ? 1 : Width == 64 ? 3 : 2;
    KvTile<Width> ring[stages];

    // Calls begin() once the earlier kernels have finished, and then visit(tile, its keys and values) for each tile.
    // Tiles below `settled` start to load even before that.
    template <class Begin, class Visit>
    TANDEM_DEVICE void walk(const KvSource<Width>& source, int first, int end, int settled, Begin begin, Visit visit) {
        const auto start_loading = [&](int stage, int tile, const std::byte* page) {
            if (tile < end) source.start_loading(ring[stage], tile, page);
            end_copy_group();
        };
        const std::byte* first_pages[stages];
#pragma unroll
        for (int stage = 0; stage < stages; ++stage) first_pages[stage] = source.page_of(first + stage);
#pragma unroll
        for (int stage = 0; stage < stages; ++stage) {
            if (first + stage >= settled) wait_for_inputs();
            start_loading(stage, first + stage, first_pages[stage]);
        }
        wait_for_inputs();
        begin();
#pragma unroll 1
        for (int tile = first, stage = 0; tile < end; ++tile, stage = stage + 1 < stages ? stage + 1 : 0) {
            const std::byte* next_page = source.page_of(tile + stages);
            finish_copy_groups<stages - 1>();
            __syncthreads();
            visit(tile, ring[stage]);
            __syncthreads();
            start_loading(stage, tile + stages, next_page);
        }
    }
};

// A lane's share of 16 queries by 16 keys or columns: in each half, x and y belong to query lane / 4, and z and w to
// the query eight further on.
struct Fragment {
    float4 low, high;

    TANDEM_DEVICE void add_product(uint4 left, uint4 right) {
        low = multiply_halves(left, {right.x, right.y}, low);
        high = multiply_halves(left, {right.z, right.w}, high);
    }
};

// What the warps exchange when they divide the keys.
struct WarpExchange {
    uint4 weights[attention_warps][warp_size];
    float2 largest[attention_warps][fragment_size / 2];
};

// A warp's running results for one split, for `Fragments` times 16 queries. `Sharers` warps have the same queries, and
// each sums a part of the columns. If all warps do, each also scores only a part of the keys.
template <int Width, int Fragments, int Sharers>
struct SplitSums {
    static constexpr bool divides_keys = Sharers == attention_warps;
    static constexpr int block_queries = attention_warps / Sharers * Fragments * fragment_size;
    static constexpr int key_steps = tile_keys / fragment_size;
    static constexpr int own_keys = divides_keys ? 1 : key_steps, own_columns = Width / fragment_size / Sharers;
    static_assert(!divides_keys || (Fragments == 1 && key_steps == attention_warps));

    float2 largest[Fragments];
    float2 weight_sums[Fragments] = {};
    Fragment sums[Fragments][own_columns] = {};

    TANDEM_DEVICE SplitSums() {
#pragma unroll
        for (float2& pair : largest) pair = {no_score, no_score};
    }

    TANDEM_DEVICE static int first_query() {
        return divides_keys ? 0 : warp_index() / Sharers * Fragments * fragment_size;
    }
    TANDEM_DEVICE static int first_key() { return divides_keys ? warp_index() * fragment_size : 0; }
    TANDEM_DEVICE static int first_column() { return warp_index() % Sharers * own_columns * fragment_size; }
    // The first of the lane's two queries in a fragment.
    TANDEM_DEVICE static int own_query(int fragment) {
        return first_query() + fragment * fragment_size + lane_index() / 4;
    }

    TANDEM_DEVICE void add(const QueryTile& queries, const PaddedHead<Width>* staged, int tile, const KvTile<Width>& kv,
                           WarpExchange* exchange = nullptr) {
        Fragment scores[Fragments][own_keys] = {};
        score(scores, staged, kv);
        if ((tile + 1) * tile_keys - 1 > queries.first.position) mask(scores, queries, tile);
        uint4 weights[Fragments][key_steps];
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            raise_maximum(f, largest_of(scores[f], exchange));
#pragma unroll
            for (int k = 0; k < own_keys; ++k) weights[f][k] = weigh(scores[f][k], largest[f]);
        }
        if constexpr (divides_keys) {
            exchange->weights[warp_index()][lane_index()] = weights[0][0];
            __syncthreads();
#pragma unroll
            for (int k = 0; k < key_steps; ++k) weights[0][k] = exchange->weights[k][lane_index()];
        }
        add_values(weights, kv);
    }

private:
    TANDEM_DEVICE static void score(Fragment (&scores)[Fragments][own_keys], const PaddedHead<Width>* staged,
                                    const KvTile<Width>& kv) {
#pragma unroll
        for (int column = 0; column < Width; column += fragment_size) {
            uint4 query[Fragments];
#pragma unroll
            for (int f = 0; f < Fragments; ++f)
                query[f] = load_tiles(
                    [&](int l) { return &staged[first_query() + f * fragment_size + l % 16][column + l / 16 * 8]; });
#pragma unroll
            for (int k = 0; k < own_keys; ++k) {
                const uint4 keys = load_tiles([&](int l) {
                    return &kv.keys[first_key() + k * fragment_size + l / 16 * 8 + l % 8][column + l / 8 % 2 * 8];
                });
#pragma unroll
                for (int f = 0; f < Fragments; ++f) scores[f][k].add_product(query[f], keys);
            }
        }
    }

    TANDEM_DEVICE static void mask(Fragment (&scores)[Fragments][own_keys], const QueryTile& queries, int tile) {
        const int own_key = tile * tile_keys + first_key() + 2 * (lane_index() % 4);
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            const int upper = queries.position(own_query(f)) - own_key;
            const int lower = queries.position(own_query(f) + 8) - own_key;
            const auto masked = [&](float4 s, int key) {
                return float4{key <= upper ? s.x : -INFINITY, key < upper ? s.y : -INFINITY,
                              key <= lower ? s.z : -INFINITY, key < lower ? s.w : -INFINITY};
            };
#pragma unroll
            for (int k = 0; k < own_keys; ++k)
                scores[f][k] = {masked(scores[f][k].low, k * fragment_size),
                                masked(scores[f][k].high, k * fragment_size + 8)};
        }
    }

    // Over the whole tile, for the lane's two queries.
    TANDEM_DEVICE static float2 largest_of(const Fragment (&scores)[own_keys], WarpExchange* exchange) {
        float2 top{no_score, no_score};
#pragma unroll
        for (const auto& [low, high] : scores)
            top = {fmaxf(top.x, fmaxf(fmaxf(low.x, low.y), fmaxf(high.x, high.y))),
                   fmaxf(top.y, fmaxf(fmaxf(low.z, low.w), fmaxf(high.z, high.w)))};
        top = {max_of_lanes<4>(top.x), max_of_lanes<4>(top.y)};
        if constexpr (divides_keys) {
            if (lane_index() % 4 == 0) exchange->largest[warp_index()][lane_index() / 4] = top;
            __syncthreads();
#pragma unroll
            for (const auto& of_warp : exchange->largest)
                top = {fmaxf(top.x, of_warp[lane_index() / 4].x), fmaxf(top.y, of_warp[lane_index() / 4].y)};
        }
        return top;
    }

    TANDEM_DEVICE void raise_maximum(int f, float2 of_tile) {
        const float2 top{fmaxf(largest[f].x, of_tile.x), fmaxf(largest[f].y, of_tile.y)};
        const float upper = device_exp2(largest[f].x - top.x), lower = device_exp2(largest[f].y - top.y);
        const float4 factors{upper, upper, lower, lower};
        largest[f] = top;
        weight_sums[f] = {weight_sums[f].x * upper, weight_sums[f].y * lower};
#pragma unroll
        for (Fragment& sum : sums[f]) sum = {sum.low * factors, sum.high * factors};
    }

    // The layout of a product's result is also that of the next product's left side.
    TANDEM_DEVICE static uint4 weigh(const Fragment& scores, float2 top) {
        const auto pair = [](float first, float second, float maximum) {
            return pack_halves(device_exp2(first - maximum), device_exp2(second - maximum));
        };
        const auto [low, high] = scores;
        return {pair(low.x, low.y, top.x), pair(low.z, low.w, top.y), pair(high.x, high.y, top.x),
                pair(high.z, high.w, top.y)};
    }

    TANDEM_DEVICE void add_values(const uint4 (&weights)[Fragments][key_steps], const KvTile<Width>& kv) {
        constexpr uint32_t ones = 0x3c003c00;  // in binary16
#pragma unroll
        for (int k = 0; k < key_steps; ++k) {
#pragma unroll
            for (int c = 0; c < own_columns; ++c) {
                const uint4 values = load_tiles_transposed([&](int l) {
                    return &kv.values[k * fragment_size + l % 16][first_column() + c * fragment_size + l / 16 * 8];
                });
#pragma unroll
                for (int f = 0; f < Fragments; ++f) sums[f][c].add_product(weights[f][k], values);
            }
        }
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            float4 sum{weight_sums[f].x, 0, weight_sums[f].y, 0};
#pragma unroll
            for (const uint4& of_keys : weights[f]) sum = multiply_halves(of_keys, {ones, ones}, sum);
            weight_sums[f] = {sum.x, sum.z};
        }
    }
};

}  // namespace tandem::ops::gqa::gpu
