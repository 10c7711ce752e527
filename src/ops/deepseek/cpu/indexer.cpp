#include "ops/deepseek/cpu/indexer.h"

#include <array>
#include <numeric>

namespace tandem::ops::deepseek::cpu {
namespace {

constexpr int max_task_keys = 1024;

struct IndexBuffers {
    size_t row_keys;
    IndexQuery* queries;  // [rows][heads]
    uint32_t* scores;     // [rows][row_keys]

    IndexBuffers(Arena& arena, int rows, int heads, int keys)
        : row_keys(round_up(keys, lanes)),
          queries(arena.take<IndexQuery>(size_t(rows) * heads)),
          scores(arena.take<uint32_t>(rows * row_keys)) {}
};

// Finds the count-th largest score a byte at a time, then lists those above it and the first of those equal to it.
void select_best(std::span<const uint32_t> scores, int count, int32_t* selected) {
    uint32_t threshold = 0, known_bits = 0;
    int ties = count;
    for (int shift = 24; shift >= 0; shift -= 8) {
        std::array<int, 256> counts{};
        for (const uint32_t score : scores)
            if ((score & known_bits) == threshold) ++counts[(score >> shift) & 255];
        uint32_t digit = 255;
        for (; counts[digit] < ties; --digit) ties -= counts[digit];
        threshold |= digit << shift;
        known_bits |= 255U << shift;
    }
    for (size_t key = 0; key < scores.size(); ++key)
        if (scores[key] > threshold || (scores[key] == threshold && ties-- > 0)) *selected++ = int32_t(key);
}

// Calls score(keys) for the stretches of a range that hold a candidate of the row, in whole vectors.
template <class Score>
void for_each_candidate_stretch(const Candidates& candidates, int row, Range range, const Score& score) {
    const std::span blocks(candidates.of(row), candidates.count);
    const int size = candidates.block_keys;
    for (auto block = std::ranges::lower_bound(blocks, range.begin / size);
         block != blocks.end() && range.begin < range.end; ++block) {
        const int begin = std::max(*block * size / lanes * lanes, range.begin);
        range.begin = std::max(std::min(round_up((*block + 1) * size, lanes), range.end), begin);
        if (begin < range.begin) score(Range{begin, range.begin});
    }
}

// It overwrites the scores.
void select_for_row(const SelectKeys& op, int row, std::span<uint32_t> scores) {
    const Candidates& candidates = op.candidates;
    const int visible = int(scores.size()), choices = candidates.choices(visible);
    const std::span selected(op.selected + size_t(row) * op.top_k, op.top_k);
    if (candidates.limit(visible))
        for (int choice = 0; choice < choices; ++choice)
            scores[choice] = scores[candidates.key_of(row, visible, choice)];
    select_best(scores.first(choices), op.top_k, selected.data());
    for (int32_t& choice : selected) choice = candidates.key_of(row, visible, choice);

    if (!candidates.listed_here || !candidates.leave_out(visible)) return;
    const size_t size = candidates.block_keys, blocks = divide_up(scores.size(), size);
    for (size_t block = 0; block + 1 < blocks; ++block)
        scores[block] = std::ranges::max(scores.subspan(block * size, size));
    scores[blocks - 1] = UINT32_MAX;
    select_best(scores.first(blocks), candidates.count, candidates.of(row));
}

}  // namespace

// Selection takes one thread for each row.
int Indexer::batch_rows(int rows) const {
    constexpr int rows_sharing_keys = 8;
    return std::min(rows, std::max(rows_sharing_keys, workers_.size()));
}

size_t Indexer::scratch_bytes(const ops::Limits& limits) const {
    return Scratch::bytes<IndexBuffers>(batch_rows(limits.rows), limits.deepseek->index_heads,
                                        limits.context / limits.deepseek->index_ratio);
}

void Indexer::prepare(const ops::Limits& limits) {
    scratch_.hold<IndexBuffers>(batch_rows(limits.rows), limits.deepseek->index_heads,
                                limits.context / limits.deepseek->index_ratio);
}

void Indexer::run(const SelectKeys& op) {
    const Kernels& kernels = cpu::kernels_for(workers_.instruction_set());
    const auto visible = [&](int row) { return op.keys.visible(op.rows.at[row].position); };
    // A row that keeps every key needs no score.
    const auto scored = [&](int row) { return visible(row) > op.top_k ? visible(row) : 0; };

    for (int first = 0; first < op.rows.count;) {
        const int rows = batch_rows(op.rows.count - first);
        int keys = 0;
        for (int row = first; row < first + rows; ++row) keys = std::max(keys, scored(row));
        const auto buffers = scratch_.hold<IndexBuffers>(rows, op.heads, keys);
        const auto queries = [&](int i) { return buffers.queries + size_t(i) * op.heads; };
        const auto scores = [&](int i) { return buffers.scores + i * buffers.row_keys; };

        if (keys > 0) {
            workers_.run_pieces(rows, op.heads, workers_.piece_for(rows, op.heads, 4),
                                [&](int i, Range heads, Workspace&) {
                                    if (scored(first + i) > 0)
                                        kernels.make_index_queries(op, first + i, heads, queries(i));
                                });
            const int piece = std::min(workers_.piece_for(rows, keys, lanes), max_task_keys);
            workers_.run_pieces(rows, keys, piece, [&](int i, Range range, Workspace&) {
                range.end = std::min(range.end, scored(first + i));
                const auto score = [&](Range some) {
                    kernels.score_index_keys(op, first + i, queries(i), some, scores(i));
                };
                op.candidates.limit(visible(first + i))
                    ? for_each_candidate_stretch(op.candidates, first + i, range, score)
                    : score(range);
            });
        }
        workers_.run(rows, [&](int i, Workspace&) {
            const int row = first + i;
            int32_t* selected = op.selected + size_t(row) * op.top_k;
            if (scored(row) > 0) {
                select_for_row(op, row, {scores(i), size_t(scored(row))});
            } else {
                std::iota(selected, selected + visible(row), 0);
            }
        });
        first += rows;
    }
}

}  // namespace tandem::ops::deepseek::cpu
