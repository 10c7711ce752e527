// The activations of one step. All layers share them.
#pragma once

#include "models/deepseek4/tensors.h"

namespace tandem::models::deepseek4 {

// What passes from layer to layer, for every row of a step.
struct Carried {
    float* streams;
    float* mixing;
    ops::Activations attention_input, head_input;

    // The same for a batch that starts at that row.
    [[nodiscard]] Carried from_row(int row) const;
};

// The rest serves one batch at a time.
struct Buffers {
    // Between layers, the memory of `queries` is free, and has at least `spare_floats` for each row.
    Buffers(const Config& config, const Tensors& tensors, const Binding& binding, int spare_floats);

    Carried carried;

    ops::FloatRows sublayer_output;
    ops::Activations query_input, heads_output, low_rank_input;
    ops::FloatRows low_rank_query, projected_key, queries, low_rank_output;
    std::byte* keys;
    float* projections;
    float* index_projections;
    ops::FloatRows index_queries, index_weights;
    int32_t* selected;

    ops::Activations ffn_input, shared_hidden;
    ops::FloatRows router_logits, shared_gate, shared_up;
    float* route_weights;
    float* route_outputs;  // in the memory of `queries`, which is free by then
};

}  // namespace tandem::models::deepseek4
