// Half-depth prefill. In some models the upper layers keep only a sliding window of their own, and read all long-range
// state from one layer. Most rows of a prompt can then skip them, and no bit changes.
//
// A row's *lead* is its distance to the next row whose last layer must run. Each layer's attention looks back a window,
// so the rows that matter form a triangle which widens downwards by a window for each layer.
#pragma once

#include <algorithm>
#include <climits>

#include "kv/state_spec.h"

namespace tandem::models {

struct HalfDepth {
    int first_layer = 0;  // of the upper ones. Every row still needs its input, and the long-range state that it makes
    int layers = 0, window = 0;

    // The greatest lead at which a row needs the layer's output, and at which it needs the layer's window key.
    [[nodiscard]] int reach(int layer) const { return is_upper(layer) ? (window - 1) * (layers - 1 - layer) : INT_MAX; }
    [[nodiscard]] int key_reach(int layer) const { return is_upper(layer) ? reach(layer) + window - 1 : INT_MAX; }
    // The lead of a position before a length at which the state must be whole, so that it can also be rolled back.
    [[nodiscard]] static int lead(int position, int whole_at) {
        return std::max(whole_at - 1 - kv::rollback_slack - position, 0);
    }
    // The positions before such a length that run some upper layer.
    [[nodiscard]] int triangle() const { return key_reach(first_layer) + kv::rollback_slack + 1; }

private:
    // A drafter's layers come after the target's.
    [[nodiscard]] bool is_upper(int layer) const { return layer >= first_layer && layer < layers; }
};

}  // namespace tandem::models
