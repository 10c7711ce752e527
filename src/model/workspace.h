// The activations of one step. All layers share them.
#pragma once

#include "backend/arena.h"
#include "model/weights.h"

namespace tandem::model {

struct Workspace {
    Workspace(const Config& config, const Weights& weights, const backend::Backend& backend, backend::Arena& arena,
              int max_rows, bool approximate);

    backend::Row* rows;
    float* streams;
    float* mixing;
    backend::FloatRows sublayer_output;

    backend::Operand attention_input, query_input, heads_output, low_rank_input;
    backend::FloatRows low_rank_query, projected_key, queries, low_rank_output;
    std::byte* keys;
    float* projections;
    float* index_projections;
    backend::FloatRows index_queries, index_weights;
    int32_t* selected;

    backend::Operand ffn_input, shared_hidden;
    backend::FloatRows router_logits, shared_gate, shared_up;
    std::vector<int32_t*> chosen;  // by layer, so that a step's routes can be read after it
    float* route_weights;
    float* route_outputs;  // in the memory of `queries`, which is free by then

    // The head takes at most `max_decode_rows` at a time.
    backend::Operand head_input;
    backend::FloatRows logits;
    backend::Sampling* sampling;
    int32_t* drawn;
};

}  // namespace tandem::model
