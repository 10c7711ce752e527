#include "ops/gqa/gpu/sizes.h"

#include <algorithm>

#include "ops/gqa/checks.h"

namespace tandem::ops::gqa::gpu {

SplitBuffers::SplitBuffers(Arena& arena, int rows, int heads, int head_width, int context)
    : splits(split_count(context - 1)),
      softmaxes(arena.take<Softmax>(size_t(rows) * heads * splits)),
      sums(arena.take<float>(size_t(rows) * heads * splits * head_width)) {}

size_t scratch_bytes(const ops::Limits& limits) {
    if (!limits.gqa) return 0;
    const Limits& own = *limits.gqa;
    check(own);
    Arena flash_output;
    flash_output.take_rows(limits.rows, own.heads * own.head_width);
    return std::max(flash_output.used(),
                    bytes_of<SplitBuffers>(max_decode_rows, own.heads, own.head_width, limits.context));
}

}  // namespace tandem::ops::gqa::gpu
