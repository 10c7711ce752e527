// What a loaded model must have room for, and the memory that follows from it.
#pragma once

#include <algorithm>

#include "experts/workload.h"
#include "models/deepseek4/tensors.h"
#include "tandem/base/prefill_mode.h"

namespace tandem::models {

struct Capacity {
    int context = 0;                   // tokens in each sequence
    int chunk = ops::max_decode_rows;  // rows in a batch of prefill
    int sequences = 1;
    PrefillMode prefill = PrefillMode::Exact;
    int batches = 1;  // in a step of prefill. All of them pass a layer before the next begins
    int pool = 0;     // tokens in all sequences together; 0 lets each fill its context

    [[nodiscard]] int batch_rows() const { return std::max(chunk, ops::max_decode_rows); }
    [[nodiscard]] int step_rows() const { return std::max(chunk * batches, ops::max_decode_rows); }
    [[nodiscard]] int pages() const {
        return pool > 0 ? divide_up(pool, ops::page_tokens) : sequences * divide_up(context, ops::page_tokens);
    }
    [[nodiscard]] bool approximate() const { return prefill != PrefillMode::Exact; }
};

// In bytes of the back end's memory. Weights that are used where they are mapped take none.
struct MemoryPlan {
    uint64_t weights = 0, state = 0, scratch = 0;

    [[nodiscard]] uint64_t total() const { return weights + state + scratch; }
};

// Reads no weights and allocates nothing on the device. Refuses what the back end cannot run.
MemoryPlan plan_memory(const Config& config, const Tensors& tensors, ops::Backend& backend, const Capacity& capacity,
                       bool with_experts = true);

ops::Limits limits_of(const Config& config, const Tensors& tensors, const Capacity& capacity);
experts::Workload workload_of(const Config& config, const Tensors& tensors, const Capacity& capacity);

}  // namespace tandem::models
