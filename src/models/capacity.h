// What a loaded model must have room for.
#pragma once

#include <algorithm>

#include "kv/state_pool.h"
#include "tandem/base/prefill_mode.h"

namespace tandem::models {

struct Capacity {
    int context = 0;                   // tokens in each sequence
    int chunk = ops::max_decode_rows;  // rows in a batch of a step that has prompt rows
    int sequences = 1;
    PrefillMode prefill = PrefillMode::Exact;
    int batches = 1;  // in a step of prefill. All of them pass a layer before the next begins
    int pool = 0;     // tokens in all sequences together; 0 lets each fill its context

    [[nodiscard]] int batch_rows() const { return std::max(chunk, ops::max_decode_rows); }
    [[nodiscard]] int step_rows() const { return std::max(chunk * batches, ops::max_decode_rows); }
    // The snapshots that one step can take inside its runs. Each needs a copy of a sequence's ring buffers.
    [[nodiscard]] int snapshots() const { return sequences > 8 ? 16 : 8; }
    // The runs that a drafter can continue at once, with a block of rows for each.
    [[nodiscard]] int drafted_runs(int block) const { return std::min(sequences, ops::max_decode_rows / block); }
    [[nodiscard]] kv::PoolSize pool_size() const {
        return {sequences, context,
                pool > 0 ? divide_up(pool, ops::page_tokens) : sequences * divide_up(context, ops::page_tokens)};
    }
    [[nodiscard]] bool approximate() const { return prefill != PrefillMode::Exact; }
};

}  // namespace tandem::models
