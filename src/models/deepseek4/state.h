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
    State(const Config& config, const ops::DeviceSpec& device);

    kv::StateSpec spec;
    std::vector<LayerState> layers;
};

}  // namespace tandem::models::deepseek4
