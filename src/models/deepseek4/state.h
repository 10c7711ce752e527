// Where each layer keeps its part of a sequence's state: ring buffers for recent positions, and pages for compressed
// rows.
#pragma once

#include <vector>

#include "kv/state_spec.h"
#include "models/deepseek4/config.h"

namespace tandem::models::deepseek4 {

// The `fresh` pointers are null here, because they belong to a step.
struct LayerState {
    ops::deepseek::RingBuffer window, projections, index_projections;
    ops::deepseek::Compressed keys, index_keys;
};

struct State {
    kv::StateSpec spec;
    std::vector<LayerState> layers;

    // Each adds a part to the spec, for the last layer. See kv::StateSpec for the arguments.
    ops::deepseek::RingBuffer add_ring(const char* name, int entry_bytes, int positions, int group = 0);
    ops::deepseek::Compressed add_paged(const char* name, int entry_bytes, int ratio);
};

State lay_out_state(const Config& config, const ops::DeviceSpec& device);

}  // namespace tandem::models::deepseek4
