// Attention: the keys that a step stores, the indexer's choice among them, and the weighted sum.
#include <algorithm>
#include <cmath>

#include "ops/core/reference/vectors.h"
#include "ops/deepseek/reference/family.h"
#include "ops/deepseek/reference/rounding.h"

namespace tandem::ops::deepseek::reference {
namespace {

View floats_at(const std::byte* entry, size_t count) { return {reinterpret_cast<const float*>(entry), count}; }

void store(View key, std::byte* entry) { std::copy(key.begin(), key.end(), reinterpret_cast<float*>(entry)); }

void round_key(Span key, Version version, const Options& options) {
    if (!options.cache_rounding) return;
    if (version == Version::V41) return round_to_fp8(key, 32);
    round_to_fp8(key.first(head_width - rotated_width), 64);
    for (float& x : key) x = nearest_binary16(x);
}

// For the indexer's keys and queries alike.
void round_index_vector(Span vector, Version version, const Options& options) {
    if (version == Version::V4) hadamard(vector);
    if (options.cache_rounding) round_to_fp4(vector);
}

// The group that ends at the row's position, pooled by a softmax for each channel.
Vector pool(const Compressor& compressor, const Row& row, int row_index, size_t width) {
    const int ratio = compressor.out.ratio;
    const bool overlaps = ratio == 4;
    const size_t channels = overlaps ? 2 * width : width;
    const int group_begin = row.position + 1 - ratio;
    const int first = overlaps ? std::max(group_begin - ratio, 0) : group_begin;

    Vector pooled(width);
    for (size_t c = 0; c < width; ++c) {
        Vector values;
        Vector scores;
        for (int position = first; position <= row.position; ++position) {
            const size_t channel = overlaps && position >= group_begin ? width + c : c;
            const View entry = floats_at(compressor.projections.entry(row, row_index, position), 2 * channels);
            const View bias = part(compressor.position_bias, position % ratio, channels);
            values.push_back(entry[channel]);
            scores.push_back(entry[channels + channel] + bias[channel]);
        }
        softmax(scores);
        pooled[c] = dot(scores, values);
    }
    return pooled;
}

void store_keys_of_row(const StoreKeys& op, int row_index, const Options& options) {
    const Row& row = op.rows.at[row_index];
    Vector key = copy_of(row_of(op.projected, row_index, head_width));
    normalise(key, op.norm, op.epsilon);
    rotate(Span(key).last(rotated_width), op.frequencies, row.position);
    round_key(key, op.version, options);
    store(key, op.window.fresh_entry(row_index));

    const auto compress = [&](const Compressor& compressor, size_t width, auto round) {
        const int ratio = compressor.out.ratio;
        if (ratio == 0 || (row.position + 1) % ratio != 0) return;
        const int group = row.position / ratio;
        Vector pooled = pool(compressor, row, row_index, width);
        normalise(pooled, compressor.norm, op.epsilon);
        rotate(Span(pooled).last(rotated_width), op.frequencies, group * ratio);
        round(pooled, op.version, options);
        store(pooled, compressor.out.entry(row, group));
    };
    compress(op.attention, head_width, round_key);
    compress(op.indexer, index_width, round_index_vector);
}

void pool_row(const PoolRows& op, int row_index, const Options& options) {
    const Row& row = op.rows.at[row_index];
    const Span latent = row_of(op.latent, row_index);
    std::ranges::fill(latent, 0.0F);
    const int ratio = op.out.ratio, first = row.position + 1 - ratio;
    if ((row.position + 1) % ratio != 0) return;
    for (size_t c = 0; c < head_width; ++c) {
        Vector values, scores;
        for (int position = first; position <= row.position; ++position) {
            const View entry = floats_at(op.projections.entry(row, row_index, position), size_t(ratio) * head_width);
            values.push_back(entry[c]);
            scores.push_back(ratio == 1 ? 0 : entry[head_width + c]);
        }
        softmax(scores);
        latent[c] = dot(scores, values);
    }
    normalise(latent, op.norm, op.epsilon);
    Vector key = copy_of(latent);
    rotate(Span(key).last(rotated_width), op.frequencies, first);
    if (options.cache_rounding) round_to_nv4(key);
    store(key, op.out.entry(row, first / ratio));
}

void store_index_key(const StoreIndexKeys& op, int row_index, const Options& options) {
    const Row& row = op.rows.at[row_index];
    const int ratio = op.out.ratio;
    if ((row.position + 1) % ratio != 0) return;
    Vector key = copy_of(row_of(op.projected, row_index, index_width));
    normalise(key, op.norm, op.epsilon);
    rotate(Span(key).last(rotated_width), op.frequencies, row.position + 1 - ratio);
    round_index_vector(key, Version::V41, options);
    store(key, op.out.entry(row, row.position / ratio));
}

void list_best(View scores, int count, int32_t* list) {
    std::vector<int> best = best_of(scores, count);
    std::ranges::sort(best);
    std::ranges::copy(best, list);
}

// Lists the row's candidates, or takes the other keys out of the running.
void apply_candidates(const Candidates& candidates, int row, Span scores) {
    const auto visible = int(scores.size());
    if (!candidates.leave_out(visible)) return;
    const std::span list(candidates.of(row), candidates.count);
    Vector blocks(divide_up(visible, candidates.block_keys), -INFINITY);
    for (int key = 0; key < visible; ++key) {
        const int block = key / candidates.block_keys;
        blocks[block] = std::max(blocks[block], scores[key]);
        if (!candidates.listed_here && !std::ranges::binary_search(list, block)) scores[key] = -INFINITY;
    }
    blocks.back() = INFINITY;
    if (candidates.listed_here) list_best(blocks, candidates.count, list.data());
}

Vector index_scores(const SelectKeys& op, int row_index, const Options& options) {
    const Row& row = op.rows.at[row_index];
    Vector scores(op.keys.visible(row.position));
    for (int head = 0; head < op.heads; ++head) {
        Vector query = copy_of(part(row_of(op.queries, row_index, op.heads * index_width).data(), head, index_width));
        rotate(Span(query).last(rotated_width), op.frequencies, row.position);
        round_index_vector(query, op.version, options);
        const float weight =
            row_of(op.head_weights, row_index, op.heads)[head] / std::sqrt(float(op.heads * index_width));
        for (int n = 0; n < int(scores.size()); ++n)
            scores[n] += weight * std::max(0.0F, dot(query, floats_at(op.keys.entry(row, n), index_width)));
    }
    return scores;
}

std::vector<View> visible_keys(const Attend& op, int row_index) {
    const Row& row = op.rows.at[row_index];
    std::vector<View> keys;
    const int first = op.sees_run ? row.run_begin - op.window_length : row.position - op.window_length + 1;
    for (int position = std::max(0, first); position <= (op.sees_run ? row.run_end - 1 : row.position); ++position)
        keys.push_back(floats_at(op.window.entry(row, row_index, position), head_width));

    const bool selects = op.selected != nullptr;
    const int visible = op.compressed.visible(row.position);
    for (int k = 0; k < (selects ? std::min(visible, op.top_k) : visible); ++k) {
        const int index = selects ? part(op.selected, row_index, op.top_k)[k] : k;
        keys.push_back(floats_at(op.compressed.entry(row, index), head_width));
    }
    return keys;
}

void attend_from_row(const Attend& op, int row_index, const Options& options) {
    const int position = op.rows.at[row_index].position;
    const std::vector<View> keys = visible_keys(op, row_index);
    for (int head = 0; head < op.heads; ++head) {
        Vector query = copy_of(part(row_of(op.queries, row_index, op.out.width).data(), head, head_width));
        if (op.version == Version::V4) normalise(query, nullptr, op.epsilon);
        rotate(Span(query).last(rotated_width), op.frequencies, position);

        Vector weights;
        for (const View key : keys) weights.push_back(dot(query, key) / std::sqrt(float(head_width)));
        weights.push_back(op.sinks[head]);  // takes its share of the softmax, and has no value
        softmax(weights);

        const Span out = part(row_of(op.out, row_index).data(), head, head_width);
        std::fill(out.begin(), out.end(), 0.0F);
        for (size_t k = 0; k < keys.size(); ++k) add_scaled(out, weights[k], keys[k]);
        rotate(out.last(rotated_width), op.frequencies, -position);
        if (op.version == Version::V41 && options.cache_rounding) round_to_fp8(out, 32);
    }
}

}  // namespace

void store_keys(const StoreKeys& op, const Options& options) {
    for_each_in_parallel(op.rows.count, [&](int row) { store_keys_of_row(op, row, options); });
}

void select_keys(const SelectKeys& op, const Options& options) {
    for_each_in_parallel(op.rows.count, [&](int row) {
        Vector scores = index_scores(op, row, options);
        apply_candidates(op.candidates, row, scores);
        list_best(scores, op.top_k, part(op.selected, row, op.top_k).data());
    });
}

void attend(const Attend& op, const Options& options) {
    for_each_in_parallel(op.rows.count, [&](int row) { attend_from_row(op, row, options); });
}

void pool_rows(const PoolRows& op, const Options& options) {
    for_each_in_parallel(op.rows.count, [&](int row) { pool_row(op, row, options); });
}

void store_index_keys(const StoreIndexKeys& op, const Options& options) {
    for_each_in_parallel(op.rows.count, [&](int row) { store_index_key(op, row, options); });
}

}  // namespace tandem::ops::deepseek::reference
