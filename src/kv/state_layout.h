// Where each layer keeps its part of a sequence's state: rings for recent positions, pages for compressed rows.
#pragma once

#include <vector>

#include "models/deepseek4/config.h"
#include "ops/backend.h"
#include "ops/deepseek/operations.h"

namespace tandem::models {

// The rings hold this many positions more than the model reads, so that a step can be taken back.
constexpr int rollback_slack = ops::max_decode_rows;

// The `fresh` pointers are null here: they belong to a step.
struct LayerState {
    ops::deepseek::RingBuffer window, projections, index_projections;
    ops::deepseek::Compressed keys, index_keys;
};

struct StateLayout {
    StateLayout(const Config& config, const ops::Backend& backend);

    std::vector<LayerState> layers;
    size_t ring_bytes = 0;  // of a sequence
    size_t page_bytes = 0;
};

}  // namespace tandem::models
