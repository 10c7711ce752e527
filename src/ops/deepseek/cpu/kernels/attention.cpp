// o_h = Σ_a exp(s_a) · a / (exp(sink_h) + Σ_a exp(s_a)), with s_a = q_h · a / sqrt(512), for some heads of one row.
//
// The row's keys are taken in splits of 64, each unpacked to floats once for all the task's heads. A score is a dot
// product in the order of dot_tile.h. For each split, a head raises its maximum (at first its sink), rescales what it
// has, and adds the keys in ascending order. Its weights are added in 16 lanes. The multipliers set the speed.
#include "ops/core/cpu/kernels/dot_tile.h"
#include "ops/core/cpu/kernels/rowwise.h"
#include "ops/deepseek/cpu/kernels/entries.h"
#include "ops/deepseek/cpu/kernels/rotations.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {
namespace {

constexpr int split_keys = 64;
constexpr int tile_heads = 4;
constexpr int score_heads = vector_registers >= 32 ? tile_heads : tile_heads / 2;
constexpr int value_vectors = vector_registers >= 32 ? 4 : 1;
constexpr int block_heads = 8;                    // whose queries stay in the L1 cache while the keys pass
constexpr int padded_width = head_width + lanes;  // so that rows do not compete for the same cache sets

struct AttentionMemory {
    float keys[split_keys][padded_width];
    float queries[max_attention_heads][padded_width];
    float values[max_attention_heads][padded_width];
    float weights[max_attention_heads][split_keys];  // first the scores
    Floats totals[max_attention_heads];
    float largest[max_attention_heads], rescale[max_attention_heads];
};

// The window in ascending position, then the compressed rows in ascending index.
class KeyList {
public:
    KeyList(const Attend& op, int row)
        : op_(op),
          row_(row),
          in_window_(op.window_count(op.rows.at[row])),
          selected_(op.selected != nullptr ? op.selected + size_t(row) * op.top_k : nullptr) {
        const int visible = op.compressed.visible(op.rows.at[row].position);
        size_ = in_window_ + (selected_ != nullptr ? smaller(visible, op.top_k) : visible);
    }

    [[nodiscard]] int size() const { return size_; }

    [[nodiscard]] bool in_window(int i) const { return i < in_window_; }

    const std::byte* operator[](int i) const {
        const Row& row = op_.rows.at[row_];
        const int index = i - in_window_;
        return index < 0 ? op_.window.entry(row, row_, op_.window_end(row) + index)
                         : op_.compressed.entry(row, selected_ != nullptr ? selected_[index] : index);
    }

    // Prefetches `count` keys from `first`, as far as they exist.
    void fetch(int first, int count) const {
        for (int i = first; i < smaller(first + count, size_); ++i)
            prefetch((*this)[i], in_window(i) ? op_.window.entry_bytes : op_.compressed.entry_bytes);
    }

private:
    const Attend& op_;
    int row_, in_window_, size_;
    const int32_t* selected_;
};

// As fp8_value does. Extending a code's sign and shifting it leaves one bit too many, under the sign.
template <int Width, int Block>
TANDEM_PORTABLE void unpack_fp8(const uint8_t* codes, const int8_t* exponents, float* __restrict values) {
    alignas(cache_line) uint16_t halves[Width];
    for (int i = 0; i < Width; ++i) halves[i] = uint16_t(int8_t(codes[i]) * 128) & 0xbfffU;
    for (int first = 0; first < Width; first += Block) {
        const Floats scale = all_floats(power_of_two(exponents[first / Block] + 8));
        for (int at = first; at < first + Block; at += lanes) store(values + at, load_halves(halves + at) * scale);
    }
}

void unpack_key(const PackedKey& key, float* __restrict values) {
    unpack_fp8<unrotated_width, fp8_block>(key.codes, key.exponents, values);
    for (int at = 0; at < rotated_width; at += lanes)
        store(values + unrotated_width + at, load_halves(key.rotated + at));
}

void unpack_key(const PackedWindowKey& key, float* __restrict values) {
    unpack_fp8<head_width, v41_fp8_block>(key.codes, key.exponents, values);
}

// An E2M1 code, shifted, is the binary16 of its value / 2^14, and an E4M3 code that of its value / 2^8.
void unpack_key(const PackedRow& key, float* __restrict values) {
    static_assert(nv4_block == lanes);
    constexpr int blocks = head_width / nv4_block;
    alignas(cache_line) uint32_t pairs[head_width / 2];
    for (int i = 0; i < head_width / 2; ++i) {
        const uint32_t both = (key.codes[i] * 0x1001U) & 0x000f000f;
        pairs[i] = (both & 0x00070007) << 9 | (both & 0x00080008) << 12;
    }
    alignas(cache_line) uint16_t halves[head_width], scale_halves[blocks];
    memcpy(halves, pairs, sizeof halves);
    for (int block = 0; block < blocks; ++block) scale_halves[block] = uint16_t(key.scales[block] << 7);
    alignas(cache_line) float scales[blocks];
    for (int at = 0; at < blocks; at += lanes) store(scales + at, load_halves(scale_halves + at) * all_floats(0x1p22F));
    for (int at = 0; at < head_width; at += lanes)
        store(values + at, load_halves(halves + at) * all_floats(scales[at / lanes]));
}

void unpack_key(Version version, const KeyList& list, int i, float* __restrict values) {
    if (version == Version::V4) return unpack_key(*reinterpret_cast<const PackedKey*>(list[i]), values);
    if (list.in_window(i)) return unpack_key(*reinterpret_cast<const PackedWindowKey*>(list[i]), values);
    unpack_key(*reinterpret_cast<const PackedRow*>(list[i]), values);
}

void round_to_fp8(float* values) {
    for (int first = 0; first < head_width; first += v41_fp8_block) {
        const int exponent = fp8_exponent(largest_magnitude<v41_fp8_block>(values + first));
        for (int i = first; i < first + v41_fp8_block; ++i) values[i] = fp8_rounded(values[i], exponent);
    }
}

TANDEM_PORTABLE void score_tile(AttentionMemory& memory, int head, int key, int keys) {
    const float* queries[score_heads];
    for (int h = 0; h < score_heads; ++h) queries[h] = memory.queries[head + h];
    const uint8_t* rows[dot_outputs];
    for (int k = 0; k < dot_outputs; ++k)
        rows[k] = reinterpret_cast<const uint8_t*>(memory.keys[smaller(key + k, keys - 1)]);
    Floats sums[score_heads][dot_outputs];
#pragma GCC unroll 16
    for (int s = 0; s < score_heads * dot_outputs; ++s) sums[s / dot_outputs][s % dot_outputs] = {};
    add_dots<quant::F32, score_heads, false>(rows, queries, {0, head_width}, 0, sums);
#pragma GCC unroll 4
    for (int h = 0; h < score_heads; ++h) store_folded(sums[h], &memory.weights[head + h][key]);
}

// In decode the keys come from memory, so half of the next split is fetched during the scores, and half during the
// values.
void score(AttentionMemory& memory, int heads, int keys, const KeyList& list, int next) {
    for (int first = 0; first < heads; first += block_heads) {
        for (int key = 0; key < keys; key += dot_outputs) {
            if (first == 0) list.fetch(next + key / 2, dot_outputs / 2);
            for (int head = first; head < smaller(first + block_heads, heads); head += score_heads)
                score_tile(memory, head, key, keys);
        }
    }
}

void weigh(AttentionMemory& memory, int head, int keys) {
    float* weights = memory.weights[head];
    for (int key = keys; key < split_keys; ++key) weights[key] = -INFINITY;
    Floats by_lane = all_floats(memory.largest[head]);
    for (int at = 0; at < split_keys; at += lanes) by_lane = larger(load_floats(weights + at), by_lane);
    float candidates[lanes];
    store(candidates, by_lane);
    for (int half = lanes / 2; half > 0; half /= 2)
        for (int i = 0; i < half; ++i) candidates[i] = larger(candidates[i], candidates[i + half]);
    const float largest = candidates[0];

    memory.rescale[head] = exponential(memory.largest[head] - largest);
    memory.largest[head] = largest;
    for (int key = 0; key < split_keys; ++key) weights[key] = exponential(weights[key] - largest);
    Floats total = memory.totals[head] * all_floats(memory.rescale[head]);
    for (int at = 0; at < split_keys; at += lanes) total = total + load_floats(weights + at);
    memory.totals[head] = total;
}

TANDEM_PORTABLE void add_values(AttentionMemory& memory, int head, int column, int keys) {
    constexpr int count =
        tile_heads * value_vectors;  // sum s is of head s / value_vectors and vector s % value_vectors
    const auto column_of = [column](int s) { return column + s % value_vectors * lanes; };
    Floats sums[count];
#pragma GCC unroll 16
    for (int s = 0; s < count; ++s) {
        const int h = head + s / value_vectors;
        sums[s] = load_floats(&memory.values[h][column_of(s)]) * all_floats(memory.rescale[h]);
    }
    for (int key = 0; key < keys; ++key) {
        Floats values[value_vectors];
#pragma GCC unroll 4
        for (int v = 0; v < value_vectors; ++v) values[v] = settled(load_floats(&memory.keys[key][column_of(v)]));
#pragma GCC unroll 16
        for (int s = 0; s < count; ++s)
            sums[s] =
                fma(all_floats(memory.weights[head + s / value_vectors][key]), values[s % value_vectors], sums[s]);
    }
#pragma GCC unroll 16
    for (int s = 0; s < count; ++s) store(&memory.values[head + s / value_vectors][column_of(s)], sums[s]);
}

}  // namespace

void attend(const Attend& op, int row, Range heads, Workspace& workspace) {
    auto& memory = memory_of<AttentionMemory>(workspace);
    const KeyList list(op, row);
    list.fetch(0, split_keys);
    const Rope rope(op.frequencies, op.rows.at[row].position);
    const float* queries = op.queries.data + size_t(row) * op.queries.stride;
    // A last tile is filled by repeating the last head.
    const int padded_heads = round_up(heads.size(), tile_heads);
    for (int h = 0; h < padded_heads; ++h) {
        const int head = smaller(heads.begin + h, heads.end - 1);
        float* query = memory.queries[h];
        memcpy(query, queries + size_t(head) * head_width, head_width * sizeof(float));
        if (op.version == Version::V4) normalise(query, head_width, nullptr, op.epsilon, query);
        rope.apply(query + head_width);
        for (int i = 0; i < head_width; ++i) query[i] *= 1.0F / sqrtf(float(head_width));
        memset(memory.values[h], 0, sizeof memory.values[h]);
        memory.totals[h] = {};
        memory.largest[h] = op.sinks[head];
    }

    for (int first = 0; first < list.size(); first += split_keys) {
        constexpr int passes = head_width / (value_vectors * lanes), fetches = split_keys / 2 / passes;
        const int keys = smaller(split_keys, list.size() - first), next = first + split_keys;
        for (int key = 0; key < keys; ++key) unpack_key(op.version, list, first + key, memory.keys[key]);
        score(memory, padded_heads, keys, list, next);
        for (int h = 0; h < padded_heads; ++h) weigh(memory, h, keys);
        for (int pass = 0; pass < passes; ++pass) {
            list.fetch(next + split_keys / 2 + pass * fetches, fetches);
            for (int h = 0; h < padded_heads; h += tile_heads)
                add_values(memory, h, pass * value_vectors * lanes, keys);
        }
    }

    for (int h = 0; h < heads.size(); ++h) {
        const int head = heads.begin + h;
        const float factor = 1.0F / (folded(memory.totals[h]) + exponential(op.sinks[head] - memory.largest[h]));
        float* values = memory.values[h];
        for (int i = 0; i < head_width; ++i) values[i] *= factor;
        rope.undo(values + head_width);
        if (op.version == Version::V41) round_to_fp8(values);
        write_activations(values, op.out, row, {head * head_width, (head + 1) * head_width});
    }
}

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
