#include "models/deepseek4/workspace.h"

#include <algorithm>

#include "kv/state_layout.h"
#include "ops/deepseek/key_bytes.h"

namespace tandem::models {
namespace {

using ops::Use;
using ops::deepseek::head_width;
using ops::deepseek::index_width;

// For each operand, the forms that any layer's matrices read.
struct ActivationForms {
    unsigned attention = 0, query = 0, heads = 0, low_rank = 0, ffn = 0, shared_hidden = 0;

    ActivationForms(const Weights& weights, const ops::Backend& backend, bool approximate) {
        const auto read_by = [&](std::initializer_list<Matrix> matrices, Use use = Use::Product) {
            unsigned forms = 0;
            for (const Matrix& matrix : matrices) {
                if (matrix.outputs == 0) continue;
                forms |= approximate && use == Use::Product ? backend.approximate_forms_for(matrix.type)
                                                            : backend.forms_for(matrix.type, use);
            }
            return forms;
        };
        for (const LayerWeights& layer : weights.layers) {
            attention |= read_by({layer.q_a, layer.kv, layer.compressor.kv, layer.compressor.gate,
                                  layer.index_compressor.kv, layer.index_compressor.gate, layer.index_proj});
            query |= read_by({layer.q_b, layer.index_q_b});
            heads |= read_by({layer.output_a});
            low_rank |= read_by({layer.output_b});
            ffn |= read_by({layer.router, layer.shared.gate, layer.shared.up});
            ffn |= read_by({layer.experts.gate, layer.experts.up}, Use::Experts);
            shared_hidden |= read_by({layer.shared.down});
        }
    }
};

DraftWorkspace draft_workspace(const Config& config, const Weights& weights, const ops::Backend& backend,
                               ops::Arena& arena, const Capacity& capacity) {
    const DrafterConfig& drafter = *config.drafter;
    const DrafterWeights& heads = weights.drafter;
    const auto input_of = [&](const Matrix& matrix, int rows) {
        return arena.take_activations(rows, matrix.inputs, backend.forms_for(matrix.type, Use::Product));
    };
    DraftWorkspace draft;
    draft.tapped_rows = std::min(capacity.step_rows(), capacity.sequences * (config.window + rollback_slack));
    draft.tapped = arena.take<ops::Row>(draft.tapped_rows);
    draft.tap_of_row = arena.take<int32_t>(capacity.step_rows());
    draft.taps = arena.take_rows(draft.tapped_rows, heads.projection.inputs);

    unsigned key_forms = 0;
    for (const LayerWeights& layer : std::span(weights.layers).last(drafter.layers))
        key_forms |= backend.forms_for(layer.kv.type, Use::Product);
    draft.taps_input = input_of(heads.projection, draft.tapped_rows);
    draft.context = arena.take_rows(draft.tapped_rows, config.width);
    draft.context_input = arena.take_activations(draft.tapped_rows, config.width, key_forms);
    draft.projected_keys = arena.take_rows(draft.tapped_rows, drafter.layers * head_width);
    draft.keys = arena.take(size_t(drafter.layers) * draft.tapped_rows * ops::deepseek::key_bytes(backend));

    draft.rows = arena.take<ops::Row>(drafter.block);
    draft.features = arena.take_rows(drafter.block, config.width + heads.markov_table.inputs);
    draft.logits = arena.take_rows(drafter.block, config.vocabulary);
    draft.markov_logits = arena.take_rows(drafter.block, config.vocabulary);
    draft.head_input = input_of(heads.output, drafter.block);
    draft.markov_input = input_of(heads.markov_output, 1);
    if (heads.confidence.outputs > 0) draft.confidence_input = input_of(heads.confidence, drafter.block);
    return draft;
}

}  // namespace

Workspace::Workspace(const Config& config, const Weights& weights, const ops::Backend& backend, ops::Arena& arena,
                     const Capacity& capacity) {
    const int max_rows = capacity.batch_rows(), step_rows = capacity.step_rows();
    const ActivationForms forms(weights, backend, capacity.approximate());
    const auto floats = [&](int width) { return arena.take<float>(size_t(max_rows) * width); };
    const auto float_rows = [&](int width) { return arena.take_rows(max_rows, width); };
    const auto operand = [&](int width, unsigned in_forms) {
        return arena.take_activations(max_rows, width, in_forms);
    };
    const int all_heads = config.heads * head_width;
    const int low_rank = config.output_groups * config.output_rank;
    const int shared_width = weights.layers.front().shared.gate.outputs;

    rows = arena.take<ops::Row>(step_rows);
    streams = arena.take<float>(size_t(step_rows) * ops::deepseek::stream_count * config.width);
    mixing = arena.take<float>(size_t(step_rows) * ops::deepseek::mixing_width);
    attention_input = arena.take_activations(step_rows, config.width, forms.attention);
    head_input = arena.take_activations(step_rows, config.width, backend.forms_for(weights.output.type, Use::Product));
    chosen_stride = size_t(step_rows) * config.experts_used;
    chosen = arena.take<int32_t>(chosen_stride * config.layers.size());

    sublayer_output = float_rows(config.width);
    query_input = operand(config.query_rank, forms.query);
    heads_output = operand(all_heads, forms.heads);
    low_rank_input = operand(low_rank, forms.low_rank);
    low_rank_query = float_rows(config.query_rank);
    projected_key = float_rows(head_width);
    queries = {floats(std::max(all_heads, config.experts_used * config.width)), all_heads};
    low_rank_output = float_rows(low_rank);
    keys = arena.take(size_t(max_rows) * ops::deepseek::key_bytes(backend));
    projections = floats(4 * head_width);
    index_projections = floats(4 * index_width);
    index_queries = float_rows(config.index_heads * index_width);
    index_weights = float_rows(config.index_heads);
    selected = arena.take<int32_t>(size_t(max_rows) * config.index_top_k);

    ffn_input = operand(config.width, forms.ffn);
    shared_hidden = operand(shared_width, forms.shared_hidden);
    router_logits = float_rows(config.most_experts());
    shared_gate = float_rows(shared_width);
    shared_up = float_rows(shared_width);
    route_weights = floats(config.experts_used);
    route_outputs = queries.data;

    logits = arena.take_rows(ops::max_decode_rows, config.vocabulary);
    sampling = arena.take<ops::RowSampling>(ops::max_decode_rows + 1);
    tokens = arena.take<StepTokens>(1);
    if (config.drafter) draft = draft_workspace(config, weights, backend, arena, capacity);
}

Workspace Workspace::from_row(const Config& config, int row) const {
    Workspace batch = *this;
    batch.rows += row;
    batch.streams += size_t(row) * ops::deepseek::stream_count * config.width;
    batch.mixing += size_t(row) * ops::deepseek::mixing_width;
    batch.attention_input = attention_input.from_row(row);
    batch.head_input = head_input.from_row(row);
    batch.chosen += size_t(row) * config.experts_used;
    if (config.drafter) batch.draft.tap_of_row += row;
    return batch;
}

}  // namespace tandem::models
