#include "models/deepseek4/buffers.h"

#include <algorithm>

namespace tandem::models::deepseek4 {
namespace {

// For each input of a GEMM, the forms that any layer's matrices read.
struct InputForms {
    unsigned attention = 0, query = 0, heads = 0, low_rank = 0, ffn = 0, shared_hidden = 0;

    InputForms(const Tensors& tensors, const Binding& binding) {
        const auto read_by = [&](std::initializer_list<MatrixRef> matrices) {
            return binding.weights.input_forms(matrices, binding.capacity.approximate());
        };
        for (const LayerTensors& layer : tensors.layers) {
            attention |= read_by({layer.q_a, layer.kv, layer.compressor.kv, layer.compressor.gate,
                                  layer.index_compressor.kv, layer.index_compressor.gate, layer.index_proj});
            query |= read_by({layer.q_b, layer.index_q_b});
            heads |= read_by({layer.output_a});
            low_rank |= read_by({layer.output_b});
            ffn |= read_by({layer.router, layer.shared.gate, layer.shared.up, layer.experts.gate, layer.experts.up});
            shared_hidden |= read_by({layer.shared.down});
        }
    }
};

}  // namespace

Carried Carried::from_row(int row) const {
    return {streams + size_t(row) * stream_count * head_input.width, mixing + size_t(row) * ops::deepseek::mixing_width,
            attention_input.from_row(row), head_input.from_row(row)};
}

Buffers::Buffers(const Config& config, const Tensors& tensors, const Binding& binding, int spare_floats) {
    ops::Arena& arena = binding.arena;
    const int rows = binding.capacity.batch_rows(), step_rows = binding.capacity.step_rows();
    const InputForms forms(tensors, binding);
    const auto floats = [&](int width) { return arena.take<float>(size_t(rows) * width); };
    const auto float_rows = [&](int width) { return arena.take_rows(rows, width); };
    const auto activations = [&](int width, unsigned in_forms) {
        return arena.take_activations(rows, width, in_forms);
    };
    const int all_heads = config.heads * head_width;
    const int low_rank = config.output_groups * config.output_rank;

    carried = {arena.take<float>(size_t(step_rows) * stream_count * config.width),
               arena.take<float>(size_t(step_rows) * ops::deepseek::mixing_width),
               arena.take_activations(step_rows, config.width, forms.attention),
               arena.take_activations(step_rows, config.width, binding.weights.input_forms({tensors.output}))};

    sublayer_output = float_rows(config.width);
    query_input = activations(config.query_rank, forms.query);
    heads_output = activations(all_heads, forms.heads);
    low_rank_input = activations(low_rank, forms.low_rank);
    low_rank_query = float_rows(config.query_rank);
    projected_key = float_rows(head_width);
    queries = {floats(std::max({all_heads, config.experts_used * config.width, spare_floats})), all_heads};
    low_rank_output = float_rows(low_rank);
    keys = arena.take(size_t(rows) * ops::deepseek::window_key_bytes(binding.device, config.version));
    projections = floats(4 * head_width);
    index_projections = floats(4 * index_width);
    index_queries = float_rows(config.index_heads * index_width);
    index_weights = float_rows(config.index_heads);
    selected = arena.take<int32_t>(size_t(rows) * config.index_top_k);

    ffn_input = activations(config.width, forms.ffn);
    shared_hidden = activations(config.expert_width, forms.shared_hidden);
    router_logits = float_rows(std::ranges::max(config.layers, {}, &LayerConfig::experts).experts);
    shared_gate = float_rows(config.expert_width);
    shared_up = float_rows(config.expert_width);
    route_weights = floats(config.experts_used);
    route_outputs = queries.data;
}

}  // namespace tandem::models::deepseek4
