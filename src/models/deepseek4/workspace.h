// The activations of one step. All layers share them.
#pragma once

#include "models/capacity.h"
#include "models/deepseek4/weights.h"
#include "ops/arena.h"

namespace tandem::models {

// What the host reads after a step, in one copy.
struct StepTokens {
    int32_t drawn[ops::max_decode_rows];
    int32_t chain[ops::max_decode_rows];         // the last token kept, then the drafts
    float confidences[ops::max_decode_rows][4];  // logits, in the first of each four
};

struct DraftWorkspace {
    // The rows whose keys the drafter needs, which in prefill are only the last of each run.
    int tapped_rows = 0;
    ops::Row* tapped = nullptr;
    int32_t* tap_of_row = nullptr;  // for each row of the step, or -1
    ops::FloatRows taps;

    ops::Activations taps_input, context_input;
    ops::FloatRows context, projected_keys;
    std::byte* keys = nullptr;

    ops::Row* rows = nullptr;
    ops::FloatRows features, logits, markov_logits;  // a row of features is the hidden state, then the Markov row
    ops::Activations head_input, markov_input, confidence_input;
};

struct Workspace {
    Workspace(const Config& config, const Weights& weights, const ops::Backend& backend, ops::Arena& arena,
              const Capacity& capacity);

    // The same for a batch that starts at that row of the step.
    [[nodiscard]] Workspace from_row(const Config& config, int row) const;
    [[nodiscard]] int32_t* chosen_in(size_t layer) const { return chosen + layer * chosen_stride; }

    // For every row of the step: what passes from layer to layer, and each layer's routes, to be read afterwards.
    ops::Row* rows;
    float* streams;
    float* mixing;
    ops::Activations attention_input, head_input;
    int32_t* chosen;
    size_t chosen_stride;

    // For the rows of one batch.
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

    // The head takes at most `max_decode_rows` at a time.
    ops::FloatRows logits;
    ops::RowSampling* sampling;  // for each row, and then a drafter's
    StepTokens* tokens;

    DraftWorkspace draft;
};

}  // namespace tandem::models
