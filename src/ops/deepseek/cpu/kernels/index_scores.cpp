// score_n = Σ_h weight_h · max(0, query_h · key_n), with one key in each lane.
//
// Twice an FP4 value is an integer, so a block of 32 is an exact sum of byte products. A head adds its four blocks in
// ascending order, and a score its heads. The byte multipliers set the speed: a key is unpacked once for 64 heads.
#include "ops/core/cpu/kernels/rowwise.h"
#include "ops/deepseek/cpu/kernels/entries.h"
#include "ops/deepseek/cpu/kernels/rotations.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {
namespace {

constexpr int key_bias = 12;
constexpr int block_words = fp4_block / 4;
constexpr int head_batch = 64;

// One block of 16 keys: the even values, then the odd ones, as IndexQuery has them.
struct KeyBlock {
    Words codes[block_words];
    Floats scale;
};

TANDEM_PORTABLE KeyBlock unpack_block(const uint8_t* keys, size_t stride, const uint8_t* biased_values,
                                      const Words& exponents, int block) {
    Words packed[4];
    load_columns(keys + block * fp4_block / 2, stride, packed);
    KeyBlock unpacked;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
        unpacked.codes[i] = look_up(biased_values, packed[i]);
        unpacked.codes[4 + i] = look_up(biased_values, packed[i] >> 4);
    }
    unpacked.scale = bits_as_floats((((exponents >> (8 * block)) + all_words(127)) & 255) << 23);
    return unpacked;
}

TANDEM_PORTABLE Floats add_block(const Floats& dot, const KeyBlock& keys, const IndexQuery& query, int block) {
    Words sums[2] = {all_words(query.starts[block]), {}};
#pragma GCC unroll 8
    for (size_t i = 0; i < block_words; ++i)
        sums[i % 2] =
            add_byte_products<false>(sums[i % 2], keys.codes[i], all_words_at(&query.codes[block][i / 4][i % 4 * 4]));
    return fma(integers_to_floats(sums[0] + sums[1]) * keys.scale, all_floats(query.scales[block]), dot);
}

}  // namespace

void make_index_queries(const SelectKeys& op, int row, Range heads, IndexQuery* row_queries) {
    const Rope rope(op.frequencies, op.rows.at[row].position);
    const float factor = 0.25F / sqrtf(float(op.heads * index_width));  // both sides' codes are doubled
    for (int head = heads.begin; head < heads.end; ++head) {
        alignas(cache_line) float values[index_width];
        memcpy(values, op.queries.data + size_t(row) * op.queries.stride + size_t(head) * index_width, sizeof values);
        rope.apply(values + index_width);
        if (op.version == Version::V4) hadamard(values);

        IndexQuery& query = row_queries[head];
        query.weight = op.head_weights.data[size_t(row) * op.head_weights.stride + head] * factor;
        for (size_t block = 0; block < IndexQuery::blocks; ++block) {
            const float* in = values + block * fp4_block;
            const int exponent = fp4_exponent(largest_magnitude<fp4_block>(in));
            int32_t doubled[fp4_block], sum = 0;
            for (int i = 0; i < fp4_block; ++i) {
                doubled[i] = fp4_doubled(fp4_code(in[i], exponent));
                sum += doubled[i];
            }
            for (size_t i = 0; i < fp4_block / 2; ++i) {
                query.codes[block][0][i] = int8_t(doubled[2 * i]);
                query.codes[block][1][i] = int8_t(doubled[2 * i + 1]);
            }
            query.starts[block] = -key_bias * sum;
            query.scales[block] = power_of_two(exponent);
        }
    }
}

void score_index_keys(const SelectKeys& op, int row, const IndexQuery* row_queries, Range keys, uint32_t* row_scores) {
    static_assert(page_tokens / 4 % lanes == 0, "the 16 keys of a vector share a page");
    uint8_t biased_values[16];
    for (int code = 0; code < 16; ++code) biased_values[code] = uint8_t(fp4_doubled(code) + key_bias);
    const size_t stride = op.keys.entry_bytes;
    const auto key_at = [&](int key) { return reinterpret_cast<const uint8_t*>(op.keys.entry(op.rows.at[row], key)); };

    for (int first = keys.begin; first < keys.end; first += lanes) {
        if (first + lanes < keys.end) prefetch(key_at(first + lanes), lanes * stride);
        const uint8_t* packed = key_at(first);
        Words tail[4];
        load_columns(packed + sizeof(PackedIndexKey) - 16, stride, tail);
        Floats score{};
        for (int first_head = 0; first_head < op.heads; first_head += head_batch) {
            const IndexQuery* queries = row_queries + first_head;
            const int heads = smaller(head_batch, op.heads - first_head);
            Floats dots[head_batch];
            for (int head = 0; head < heads; ++head) dots[head] = {};
            for (int block = 0; block < IndexQuery::blocks; ++block) {
                const KeyBlock unpacked = unpack_block(packed, stride, biased_values, tail[3], block);
                for (int head = 0; head < heads; ++head)
                    dots[head] = add_block(dots[head], unpacked, queries[head], block);
            }
            for (int head = 0; head < heads; ++head)
                score = fma(all_floats(queries[head].weight), larger(dots[head], Floats{}), score);
        }
        float scores[lanes];
        store(scores, score);
        for (int i = 0; i < lanes; ++i) row_scores[first + i] = ordered_key(scores[i]);
    }
}

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
