// The activations of one step. All layers share them.
#pragma once

#include "backend/arena.h"
#include "model/capacity.h"
#include "model/weights.h"

namespace tandem::model {

// What the host reads after a step, in one copy.
struct StepTokens {
    int32_t drawn[backend::max_decode_rows];
    int32_t chain[backend::max_decode_rows];         // the last token kept, then the drafts
    float confidences[backend::max_decode_rows][4];  // logits, in the first of each four
};

struct DraftWorkspace {
    // The rows whose keys the drafter needs, which in prefill are only the last of each run.
    int tapped_rows = 0;
    backend::Row* tapped = nullptr;
    int32_t* tap_of_row = nullptr;  // for each row of the step, or -1
    backend::FloatRows taps;

    backend::Operand taps_input, context_input;
    backend::FloatRows context, projected_keys;
    std::byte* keys = nullptr;

    backend::Row* rows = nullptr;
    backend::FloatRows features, logits, markov_logits;  // a row of features is the hidden state, then the Markov row
    backend::Operand head_input, markov_input, confidence_input;
};

struct Workspace {
    Workspace(const Config& config, const Weights& weights, const backend::Backend& backend, backend::Arena& arena,
              const Capacity& capacity);

    // The same for a batch that starts at that row of the step.
    [[nodiscard]] Workspace from_row(const Config& config, int row) const;
    [[nodiscard]] int32_t* chosen_in(size_t layer) const { return chosen + layer * chosen_stride; }

    // For every row of the step: what passes from layer to layer, and each layer's routes, to be read afterwards.
    backend::Row* rows;
    float* streams;
    float* mixing;
    backend::Operand attention_input, head_input;
    int32_t* chosen;
    size_t chosen_stride;

    // For the rows of one batch.
    backend::FloatRows sublayer_output;
    backend::Operand query_input, heads_output, low_rank_input;
    backend::FloatRows low_rank_query, projected_key, queries, low_rank_output;
    std::byte* keys;
    float* projections;
    float* index_projections;
    backend::FloatRows index_queries, index_weights;
    int32_t* selected;

    backend::Operand ffn_input, shared_hidden;
    backend::FloatRows router_logits, shared_gate, shared_up;
    float* route_weights;
    float* route_outputs;  // in the memory of `queries`, which is free by then

    // The head takes at most `max_decode_rows` at a time.
    backend::FloatRows logits;
    backend::Sampling* sampling;  // for each row, and then a drafter's
    StepTokens* tokens;

    DraftWorkspace draft;
};

}  // namespace tandem::model
