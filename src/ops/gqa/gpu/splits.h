// How the GPU cuts a sequence's keys into splits.
//
// The cuts depend on the keys' positions alone. Splits grow with the square root of the position, so a short context
// still spreads over many blocks, and a long one leaves few splits to merge: 6 for 512 keys and 174 for 131,072.
#pragma once

#include <cmath>

#include "ops/rows.h"

namespace tandem::ops::gqa::gpu {

constexpr int tile_keys = 64;
static_assert(page_tokens % tile_keys == 0);

// Splits get two tiles longer for every `growth` of them.
constexpr int growth = 16;

TANDEM_PORTABLE int first_tile_of(int split) { return split + split * split / growth; }

// The number of splits that a row at this position attends to. The formula inverts first_tile_of.
TANDEM_PORTABLE int split_count(int position) {
    const int square = growth * (position / tile_keys) + growth - 1 + growth * growth / 4;
    return int(sqrtf(float(square))) - growth / 2 + 1;
}

}  // namespace tandem::ops::gqa::gpu
