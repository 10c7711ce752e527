// Makes the rows of the caches. A channel's softmax adds its positions in ascending order.
#include "ops/core/cpu/kernels/rowwise.h"
#include "ops/deepseek/cpu/kernels/entries.h"
#include "ops/deepseek/cpu/kernels/rotations.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {
namespace {

void store_key(const float* __restrict values, std::byte* entry) {
    PackedKey key{};
    for (int first = 0; first < unrotated_width; first += fp8_block) {
        const int exponent = fp8_exponent(largest_magnitude<fp8_block>(values + first));
        key.exponents[first / fp8_block] = int8_t(exponent);
        for (int i = first; i < first + fp8_block; ++i) key.codes[i] = fp8_code(values[i], exponent);
    }
    for (int i = 0; i < rotated_width; ++i) key.rotated[i] = quant::float_to_half(values[unrotated_width + i]);
    memcpy(entry, &key, sizeof key);
}

void store_window_key(const float* __restrict values, std::byte* entry) {
    PackedWindowKey key{};
    for (int first = 0; first < head_width; first += v41_fp8_block) {
        const int exponent = fp8_exponent(largest_magnitude<v41_fp8_block>(values + first));
        key.exponents[first / v41_fp8_block] = int8_t(exponent);
        for (int i = first; i < first + v41_fp8_block; ++i) key.codes[i] = fp8_code(values[i], exponent);
    }
    memcpy(entry, &key, sizeof key);
}

void store_as_nv4(const float* __restrict values, std::byte* entry) {
    PackedRow key{};
    for (int first = 0; first < head_width; first += nv4_block) {
        const Nv4Rounding rounding(largest_magnitude<nv4_block>(values + first));
        key.scales[first / nv4_block] = rounding.scale_code;
        for (int i = first; i < first + nv4_block; i += 2)
            key.codes[i / 2] = uint8_t(rounding.code(values[i]) | rounding.code(values[i + 1]) << 4);
    }
    memcpy(entry, &key, sizeof key);
}

void store_as_fp4(const float* values, std::byte* entry) {
    PackedIndexKey key{};
    for (int first = 0; first < index_width; first += fp4_block) {
        const int exponent = fp4_exponent(largest_magnitude<fp4_block>(values + first));
        key.exponents[first / fp4_block] = int8_t(exponent);
        for (int i = first; i < first + fp4_block; i += 2)
            key.codes[i / 2] = uint8_t(fp4_code(values[i], exponent) | fp4_code(values[i + 1], exponent) << 4);
    }
    memcpy(entry, &key, sizeof key);
}

// What one position contributes to a group's pooling.
struct Member {
    const float* values;
    const float* scores;
    const float* bias;
};

// rope(N(pooled; norm), the group's first position) for the group that the row closes.
template <int Width>
void pool(const StoreKeys& op, const Compressor& compressor, int row_index, float* __restrict pooled) {
    const Row& row = op.rows.at[row_index];
    const int ratio = compressor.out.ratio, own_first = row.position + 1 - ratio;
    const bool overlaps = ratio == 4;
    const int channels = overlaps ? 2 * Width : Width, first = overlaps ? larger(own_first - ratio, 0) : own_first;
    const auto member_at = [&](int position) {
        const int half = overlaps && position >= own_first ? Width : 0;
        const auto* entry = reinterpret_cast<const float*>(compressor.projections.entry(row, row_index, position));
        return Member{entry + half, entry + channels + half,
                      compressor.position_bias + size_t(position % ratio) * channels + half};
    };

    alignas(cache_line) float largest[Width], total[Width];
    for (int i = 0; i < Width; ++i) {
        largest[i] = -INFINITY;
        total[i] = 0;
        pooled[i] = 0;
    }
    for (int position = first; position <= row.position; ++position) {
        const Member member = member_at(position);
        for (int i = 0; i < Width; ++i) largest[i] = larger(largest[i], member.scores[i] + member.bias[i]);
    }
    for (int position = first; position <= row.position; ++position) {
        const Member member = member_at(position);
        for (int i = 0; i < Width; ++i) {
            const float weight = exponential(member.scores[i] + member.bias[i] - largest[i]);
            total[i] += weight;
            pooled[i] = fmaf(weight, member.values[i], pooled[i]);
        }
    }
    for (int i = 0; i < Width; ++i) pooled[i] /= total[i];
    normalise(pooled, Width, compressor.norm, op.epsilon, pooled);
    Rope(op.frequencies, own_first).apply(pooled + Width);
}

// The entry of the group that the row closes, or null.
std::byte* closed_entry(const Compressed& keys, const Row& row) {
    const bool closes = keys.ratio != 0 && (row.position + 1) % keys.ratio == 0;
    return closes ? keys.entry(row, row.position / keys.ratio) : nullptr;
}

}  // namespace

void store_keys(const StoreKeys& op, int row) {
    alignas(cache_line) float values[head_width];
    normalise(op.projected.data + size_t(row) * op.projected.stride, head_width, op.norm, op.epsilon, values);
    Rope(op.frequencies, op.rows.at[row].position).apply(values + head_width);
    (op.version == Version::V4 ? store_key : store_window_key)(values, op.window.fresh_entry(row));

    if (std::byte* entry = closed_entry(op.attention.out, op.rows.at[row])) {
        pool<head_width>(op, op.attention, row, values);
        store_key(values, entry);
    }
    if (std::byte* entry = closed_entry(op.indexer.out, op.rows.at[row])) {
        pool<index_width>(op, op.indexer, row, values);
        hadamard(values);
        store_as_fp4(values, entry);
    }
}

void pool_row(const PoolRows& op, int row_index) {
    const Row& row = op.rows.at[row_index];
    const int first = row.position + 1 - op.out.ratio;
    const auto entry_at = [&](int position) {
        return reinterpret_cast<const float*>(op.projections.entry(row, row_index, position));
    };
    alignas(cache_line) float values[head_width] = {};
    std::byte* entry = closed_entry(op.out, row);
    if (entry != nullptr) {
        const float *older = entry_at(first), *own = entry_at(row.position);
        if (op.out.ratio == 2)
            for (int i = 0; i < head_width; ++i)
                values[i] = PoolRows::pooled(older[i], older[head_width + i], own[i], own[head_width + i]);
        normalise(op.out.ratio == 2 ? values : own, head_width, op.norm, op.epsilon, values);
    }
    write_activations(values, op.latent, row_index, {0, head_width});
    if (entry == nullptr) return;
    Rope(op.frequencies, first).apply(values + head_width);
    store_as_nv4(values, entry);
}

void store_index_key(const StoreIndexKeys& op, int row) {
    std::byte* entry = closed_entry(op.out, op.rows.at[row]);
    if (entry == nullptr) return;
    alignas(cache_line) float values[index_width];
    normalise(op.projected.row(row), index_width, op.norm, op.epsilon, values);
    Rope(op.frequencies, op.rows.at[row].position + 1 - op.out.ratio).apply(values + index_width);
    store_as_fp4(values, entry);
}

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
