#include "ops/deepseek/gpu/sizes.h"
#include "ops/deepseek/operations.h"

namespace tandem::ops::deepseek::gpu {

SplitBuffers::SplitBuffers(Arena& arena, int rows, int heads, int split_count)
    : splits(split_count),
      softmaxes(arena.take<float>(size_t(rows) * heads * splits * 2)),
      sums(arena.take<float>(size_t(rows) * heads * splits * head_width)) {}

IndexBuffers::IndexBuffers(Arena& arena, int rows, int heads, int keys)
    : head_tiles(divide_up(heads, head_tile)),
      score_stride(round_up(keys + 1, 32)),
      queries(arena.take<uint16_t>(size_t(rows) * head_tiles * head_tile * index_width)),
      weights(arena.take<float>(size_t(rows) * head_tiles * head_tile)),
      scores(arena.take<float>(std::min(size_t(rows) * score_stride, most_scores))) {}

float* take_shares(Arena& arena, int rows, int width) {
    return arena.take<float>(size_t(rows) * (width / slice_columns) * 32);
}

size_t scratch_bytes(const Target& target, const ops::Limits& limits) {
    if (!limits.deepseek) return 0;
    const Limits& own = *limits.deepseek;
    const int index_keys = limits.context / own.index_ratio;
    const int compressed = std::max(std::min(own.index_top_k, index_keys), limits.context / page_tokens);
    const int splits = divide_up(own.window + compressed, keys_in_split(target.amd));
    Arena shares;
    take_shares(shares, limits.rows, limits.width);
    Arena merged;
    merged.take_rows(limits.rows, limits.width);
    return std::max({shares.used(), merged.used(), bytes_of<IndexBuffers>(limits.rows, own.index_heads, index_keys),
                     bytes_of<SplitBuffers>(most_split_rows, own.heads, splits)});
}

}  // namespace tandem::ops::deepseek::gpu
