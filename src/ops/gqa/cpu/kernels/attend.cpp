// out = Σ_p softmax_p(q · key_p) · value_p, with q = scale · rope(query), over a binary16 KV cache. All sums are
// floats.
//
// Split s holds the 64 keys from position 64s, and belongs to partition s % 8. A partition is an online softmax over
// its splits in ascending order. For each split, a query does this:
//   score_p = a chain of fma over the head's values in ascending order, from 0
//   largest' = max(largest, scores),  rescale = e^(largest − largest'),  weight_p = e^(score_p − largest')
//   total = total · rescale, plus the weights in 16 lanes
//   sum = sum · rescale, then fma(weight_p, value_p, sum) in ascending p
// The total's lanes are folded in halves. The partitions that have keys are merged in ascending order, by `merge`.
//
// Scores and sums are both small GEMMs with an output in each lane, so no order depends on which queries share a tile.
// A split is converted once for a batch of queries, with its keys transposed. The multipliers limit prefill, and
// memory limits decode, so the inner loops prefetch what is read next.
#include "ops/core/cpu/kernels/rowwise.h"
#include "ops/gqa/cpu/kernels/entries.h"
#include "ops/gqa/cpu/kernels/head_rope.h"

namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET {
namespace {

using namespace ops::cpu::TANDEM_INSTRUCTION_SET;

constexpr int tile_queries = 6;
constexpr int tile_columns = 64;
static_assert(page_tokens % split_keys == 0 && split_keys == tile_columns);

template <int Width>
struct BatchMemory {
    float keys[Width][split_keys];
    float values[split_keys][Width];
    float queries[batch_queries][Width];
    float weights[batch_queries][split_keys];  // first the scores
    float sums[batch_queries][Width];
    Floats totals[batch_queries];
    float largest[batch_queries], rescale[batch_queries];
    int key_counts[batch_queries];  // ascending
    size_t results[batch_queries];  // indices of Partials
};

TANDEM_PORTABLE Floats load_as_floats(const float* from) { return load_floats(from); }
TANDEM_PORTABLE Floats load_as_floats(const uint16_t* from) { return load_halves(from); }

// out[q][c] = fma(left[q][k], right[k][c], out[q][c]) for ascending k in `steps`, for 64 columns. A row of `right` is
// as wide as one of `out`. The sums start from 0 without `factors`, and else from out[q] · factors[q].
// Step k prefetches the k-th cache line from `ahead`.
template <int Queries, int Depth, int Columns, class Right>
[[gnu::noinline]] void multiply_add(const float* left, const Right* right, Range steps, const float* factors,
                                    float* out, const std::byte* ahead) {
    constexpr int vectors = vector_registers >= 32 || Queries == 1 ? 4 : Queries == 2 ? 2 : 1;
    constexpr int count = Queries * vectors;  // sum s is of query s / vectors and vector s % vectors
#pragma GCC unroll 1
    for (ptrdiff_t column = 0; column < tile_columns; column += ptrdiff_t(vectors) * lanes) {
        const auto place = [&](ptrdiff_t s) { return out + s / vectors * Columns + column + s % vectors * lanes; };
        Floats sums[count];
#pragma GCC unroll 24
        for (int s = 0; s < count; ++s)
            sums[s] = factors != nullptr ? load_floats(place(s)) * all_floats(factors[s / vectors]) : Floats{};
#pragma GCC unroll 1
        for (ptrdiff_t k = steps.begin; k < steps.end; ++k) {
            prefetch(ahead + k * cache_line, cache_line);
            Floats row[vectors];
#pragma GCC unroll 4
            for (ptrdiff_t v = 0; v < vectors; ++v)
                row[v] = settled(load_as_floats(right + k * Columns + column + v * lanes));
#pragma GCC unroll 24
            for (ptrdiff_t s = 0; s < count; ++s)
                sums[s] = fma(all_floats(left[s / vectors * Depth + k]), row[s % vectors], sums[s]);
        }
#pragma GCC unroll 24
        for (int s = 0; s < count; ++s) store(place(s), sums[s]);
    }
}

template <int Count>
struct Tile {};

// Calls visit(Tile<count>, first) for tiles that cover the queries, the widest first.
template <int Widest, class Visit>
TANDEM_PORTABLE void for_each_tile(Range queries, const Visit& visit) {
    for (; queries.size() >= Widest; queries.begin += Widest) visit(Tile<Widest>{}, queries.begin);
    if constexpr (Widest > 1) for_each_tile<(Widest > 2 ? 2 : 1)>(queries, visit);
}

TANDEM_PORTABLE float largest_lane(const Floats& vector) {
    native::Floats widest = vector.part[0];
    for (int p = 1; p < parts; ++p) widest = widest > vector.part[p] ? widest : vector.part[p];
    using Four = float __attribute__((vector_size(16)));
    Four fours[native::width / 4];
    memcpy(fours, &widest, sizeof fours);
    Four four = fours[0];
    for (const Four& other : fours) four = four > other ? four : other;
    return larger(larger(four[0], four[1]), larger(four[2], four[3]));
}

// Adds a later partition to the merge of the earlier ones.
template <int Width>
void merge(PartialSoftmax& merged, float* __restrict merged_sums, PartialSoftmax next, const float* __restrict sums) {
    // The factor of the side with the larger maximum is e^0.
    const bool rises = next.largest > merged.largest;
    const float factor = exponential(-fabsf(next.largest - merged.largest));
    const float old_factor = rises ? factor : 1.0F, new_factor = rises ? 1.0F : factor;
    merged = {rises ? next.largest : merged.largest, fmaf(next.total, new_factor, merged.total * old_factor)};
    for (int i = 0; i < Width; ++i) merged_sums[i] = fmaf(sums[i], new_factor, merged_sums[i] * old_factor);
}

// Queries of one sequence, in ascending position, that read one head of the KV cache.
template <int Width>
class QueryBatch {
public:
    QueryBatch(const Attend& op, int kv_head, Workspace& workspace)
        : op_(op), kv_head_(kv_head), memory_(memory_of<BatchMemory<Width>>(workspace)) {}

    [[nodiscard]] bool accepts(const Row& row) const {
        return size_ == 0 || (size_ < batch_queries && row.pages == last_->pages && row.position >= last_->position);
    }

    void add(const Row& row, const HeadRope<Width>& rope, const float* query, size_t result) {
        rope.rotate(query, memory_.queries[size_]);
        const float scale = op_.scale;
        for (float& value : memory_.queries[size_]) value *= scale;
        memory_.key_counts[size_] = row.position + 1;
        memory_.results[size_++] = result;
        last_ = &row;
    }

    // Leaves each query's merge of these partitions in `partials`, if it has keys there, and empties the batch.
    void run(Range partitions, const Partials& partials) {
        const int keys = last_->position + 1;
        for (int partition = partitions.begin; partition < partitions.end; ++partition) {
            const int start = partition * split_keys;
            if (start >= keys) break;
            const Range queries = queries_that_see(start);
            for (int q = queries.begin; q < queries.end; ++q) {
                memset(memory_.sums[q], 0, sizeof memory_.sums[q]);
                memory_.totals[q] = {};
                memory_.largest[q] = -INFINITY;
            }
            constexpr int step = partition_count * split_keys;
            for (int first = start; first < keys; first += step) {
                const int next = first + step < keys ? first + step : start + split_keys;
                add_split(first, smaller(split_keys, keys - first), next < keys ? next : first);
            }
            for (int q = queries.begin; q < queries.end; ++q) {
                const PartialSoftmax softmax{memory_.largest[q], folded(memory_.totals[q])};
                float* sums = partials.sums + memory_.results[q] * Width;
                if (partition == partitions.begin) {
                    partials.softmax[memory_.results[q]] = softmax;
                    memcpy(sums, memory_.sums[q], sizeof memory_.sums[q]);
                } else {
                    merge<Width>(partials.softmax[memory_.results[q]], sums, softmax, memory_.sums[q]);
                }
            }
        }
        size_ = 0;
    }

private:
    static constexpr size_t entry_bytes = Width * sizeof(uint16_t);

    [[nodiscard]] Range queries_that_see(int position) const {
        int first = 0;
        while (memory_.key_counts[first] <= position) ++first;
        return {first, size_};
    }

    [[nodiscard]] int visible(int query, int first) const {
        return smaller(split_keys, memory_.key_counts[query] - first);
    }

    // The split has `keys` keys from position `first`. The next one starts at `next`.
    void add_split(int first, int keys, int next) {
        const Range queries = queries_that_see(first);
        const std::byte* values = op_.cache.value(*last_, kv_head_, first);
        const std::byte* next_keys = op_.cache.key(*last_, kv_head_, next);

        transpose_keys(op_.cache.key(*last_, kv_head_, first), keys, values);
        for_each_tile<tile_queries>(queries, [&]<int Count>(Tile<Count>, int q) {
            multiply_add<Count, Width, split_keys>(memory_.queries[q], memory_.keys[0], {0, Width}, nullptr,
                                                   memory_.weights[q], next_keys);
        });
        weigh(queries, first);

        // A few queries read the values where they are, which costs less than storing them as floats.
        const auto* halves = reinterpret_cast<const uint16_t*>(values);
        const std::byte* ahead = next_keys + Width * cache_line;
        if (queries.size() < tile_queries) return add_values<2>(queries, first, halves, ahead);
        for (int key = 0; key < keys; ++key)
            for (int at = 0; at < Width; at += lanes)
                store(&memory_.values[key][at], load_halves(halves + ptrdiff_t(key) * Width + at));
        add_values<tile_queries>(queries, first, memory_.values[0], ahead);
    }

    // Keys are taken 16 at a time. Those beyond a query's position may hold anything, as `weigh` replaces their scores.
    void transpose_keys(const std::byte* entries, int keys, const std::byte* ahead) {
        for (int key = 0; key < keys; key += lanes) {
            const auto* rows = reinterpret_cast<const uint8_t*>(entries) + key * entry_bytes;
#pragma GCC unroll 1
            for (size_t at = 0; at < Width; at += 8, ahead += 4 * cache_line) {
                prefetch(ahead, 4 * cache_line);
                Words pairs[4];
                load_columns(rows + at * sizeof(uint16_t), entry_bytes, pairs);
#pragma GCC unroll 4
                for (size_t i = 0; i < 4; ++i) {
                    store(&memory_.keys[at + 2 * i][key], halves_to_floats(pairs[i]));
                    store(&memory_.keys[at + 2 * i + 1][key], halves_to_floats(pairs[i] >> 16));
                }
            }
        }
    }

    // Turns the scores into weights.
    void weigh(Range queries, int first) {
        for (int q = queries.begin; q < queries.end; ++q) {
            float* scores = memory_.weights[q];
            for (int key = visible(q, first); key < split_keys; ++key) scores[key] = -INFINITY;
            Floats by_lane = all_floats(memory_.largest[q]);
            for (int at = 0; at < split_keys; at += lanes) by_lane = larger(load_floats(scores + at), by_lane);
            const float largest = largest_lane(by_lane);
            memory_.rescale[q] = memory_.largest[q] - largest;
            memory_.largest[q] = largest;
        }
        for (int q = queries.begin; q < queries.end; ++q) memory_.rescale[q] = exponential(memory_.rescale[q]);
        for (int q = queries.begin; q < queries.end; ++q) {
            float* weights = memory_.weights[q];
            const float largest = memory_.largest[q];
            for (int key = 0; key < split_keys; ++key) weights[key] = exponential(weights[key] - largest);
            Floats total = memory_.totals[q] * all_floats(memory_.rescale[q]);
            for (int at = 0; at < split_keys; at += lanes) total = total + load_floats(weights + at);
            memory_.totals[q] = total;
        }
    }

    // A tile takes the keys that all its queries see, and each query then takes its remaining ones alone. So no value
    // beyond a query's position is ever multiplied, even by zero.
    template <int Widest, class Value>
    void add_values(Range queries, int first, const Value* values, const std::byte* ahead) {
        for (int column = 0; column < Width; column += tile_columns, ahead += split_keys * cache_line) {
            for_each_tile<Widest>(queries, [&]<int Count>(Tile<Count>, int tile) {
                const int shared = visible(tile, first);
                multiply_add<Count, split_keys, Width>(memory_.weights[tile], values + column, {0, shared},
                                                       memory_.rescale + tile, memory_.sums[tile] + column, ahead);
                const float one = 1;
                for (int q = tile + Count - 1; visible(q, first) > shared; --q)
                    multiply_add<1, split_keys, Width>(memory_.weights[q], values + column, {shared, visible(q, first)},
                                                       &one, memory_.sums[q] + column, ahead);
            });
        }
    }

    const Attend& op_;
    int kv_head_;
    BatchMemory<Width>& memory_;
    const Row* last_ = nullptr;
    int size_ = 0;
};

template <int Width>
void attend_rows(const Attend& op, Range rows, int kv_head, int slot, const Partials& partials, Workspace& workspace) {
    const int group = op.heads / op.cache.heads, per_slot = partition_count / partials.slots;
    const Range partitions{slot * per_slot, (slot + 1) * per_slot};
    QueryBatch<Width> batch(op, kv_head, workspace);
    for (int index = rows.begin; index < rows.end; ++index) {
        const Row& row = op.rows.at[index];
        const HeadRope<Width> rope(op.frequencies, row.position);
        const float* queries = op.queries.data + size_t(index) * op.queries.stride;
        for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
            if (!batch.accepts(row)) batch.run(partitions, partials);
            batch.add(row, rope, queries + size_t(head) * Width, partials.index(op, index, head, slot));
        }
    }
    batch.run(partitions, partials);
}

template <int Width>
void finish_row(const Attend& op, int row, const Partials& partials) {
    const int slots = smaller(partials.slots, op.rows.at[row].position / split_keys + 1);
    for (int first = 0; first < op.out.width; first += segment_width) {
        alignas(cache_line) float values[segment_width];
        for (int at = 0; at < segment_width; at += Width) {
            const size_t index = partials.index(op, row, (first + at) / Width, 0);
            PartialSoftmax softmax = partials.softmax[index];
            float* sums = values + at;
            memcpy(sums, partials.sums + index * Width, Width * sizeof(float));
            for (size_t next = index + 1; next < index + slots; ++next)
                merge<Width>(softmax, sums, partials.softmax[next], partials.sums + next * Width);
            const float factor = 1.0F / softmax.total;
            for (int i = 0; i < Width; ++i) sums[i] *= factor;
        }
        write_activations(values, op.out, row, {first, first + segment_width});
    }
}

}  // namespace

void attend(const Attend& op, Range rows, int kv_head, int slot, const Partials& partials, Workspace& workspace) {
    (op.cache.head_width == 64 ? attend_rows<64> : attend_rows<128>)(op, rows, kv_head, slot, partials, workspace);
}

void finish_attention(const Attend& op, int row, const Partials& partials) {
    (op.cache.head_width == 64 ? finish_row<64> : finish_row<128>)(op, row, partials);
}

}  // namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET
