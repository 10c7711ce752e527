#include "models/granitemoe/forward.h"

namespace tandem::models::granitemoe {

State::State(const Config& config, const ops::DeviceSpec& device) {
    const int entry_bytes = config.head_width * int(device.float_state() ? sizeof(float) : sizeof(uint16_t));
    for (int layer = 0; layer < config.layers; ++layer) {
        layers.push_back({spec.page_bytes(), config.kv_heads, config.head_width, entry_bytes});
        for (int head = 0; head < config.kv_heads; ++head)
            for (const char* name : {"keys", "values"}) spec.add_paged(name, layer, entry_bytes, 1);
    }
}

Forward::Forward(const Config& config, const Tensors& tensors, const Binding& binding)
    : config_(config), tensors_(tensors), w_(binding.weights), step_(binding.step), state_(config, binding.device) {
    ops::Arena& arena = binding.arena;
    const int rows = binding.capacity.batch_rows(), step_rows = binding.capacity.step_rows();
    const bool approximate = binding.capacity.approximate();
    unsigned attention_forms = 0, heads_forms = 0, ffn_forms = 0;
    for (const LayerTensors& t : tensors.layers) {
        attention_forms |= w_.input_forms({t.q, t.k, t.v}, approximate);
        heads_forms |= w_.input_forms({t.output}, approximate);
        ffn_forms |= w_.input_forms({t.router, t.experts.gate, t.experts.up}, approximate);
    }

    residual_ = arena.take<float>(size_t(step_rows) * config.width);
    attention_input_ = arena.take_activations(step_rows, config.width, attention_forms);
    head_input_ = arena.take_activations(step_rows, config.width, w_.input_forms({tensors.output}));

    queries_ = arena.take_rows(rows, config.heads * config.head_width);
    keys_ = arena.take_rows(rows, config.kv_heads * config.head_width);
    values_ = arena.take_rows(rows, config.kv_heads * config.head_width);
    heads_output_ = arena.take_activations(rows, config.heads * config.head_width, heads_forms);
    attention_output_ = arena.take_rows(rows, config.width);
    ffn_input_ = arena.take_activations(rows, config.width, ffn_forms);
    router_logits_ = arena.take_rows(rows, config.experts);
    route_weights_ = arena.take<float>(size_t(rows) * config.experts_used);
    route_outputs_ = arena.take<float>(size_t(rows) * config.experts_used * config.width);
}

void Forward::embed(const Batch& batch) const {
    batch.ops.run(ops::Embed{batch.rows, w_[tensors_.embedding], residual_of(batch), 1, config_.embedding_scale});
    add_and_norm(batch, {}, tensors_.layers[0].attention_norm, attention_input_.from_row(batch.first_row));
}

void Forward::run_layer(const Batch& batch, int layer) const {
    add_and_norm(batch, attention(batch, layer), tensors_.layers[layer].ffn_norm, ffn_input_);
    const bool is_last = layer + 1 == config_.layers;
    add_and_norm(batch, mixture_of_experts(batch, layer),
                 is_last ? tensors_.output_norm : tensors_.layers[layer + 1].attention_norm,
                 (is_last ? head_input_ : attention_input_).from_row(batch.first_row));
}

void Forward::compute_logits(const Batch& batch, ops::FloatRows out) const {
    batch.multiply_exactly(head_input_.from_row(batch.first_row), {{w_[tensors_.output], out}});
}

void Forward::add_and_norm(const Batch& batch, const ops::SublayerOutput& finished, VectorRef norm,
                           const ops::Activations& input) const {
    batch.ops.run(ops::AddNorm{batch.rows.count, residual_of(batch), finished, config_.residual_scale, w_[norm],
                               config_.norm_epsilon, input});
}

ops::SublayerOutput Forward::attention(const Batch& batch, int layer) const {
    const LayerTensors& t = tensors_.layers[layer];
    const ops::gqa::KvCache& cache = state_.layers[layer];
    const uint64_t* frequencies = w_[tensors_.frequencies];

    batch.multiply(attention_input_.from_row(batch.first_row),
                   {{w_[t.q], queries_}, {w_[t.k], keys_}, {w_[t.v], values_}});
    batch.ops.run(ops::gqa::AppendKv{batch.rows, keys_, values_, frequencies, cache});
    batch.ops.run(ops::gqa::Attend{batch.rows, queries_, config_.heads, frequencies, config_.attention_scale, cache,
                                   heads_output_});
    batch.multiply(heads_output_, {{w_[t.output], attention_output_}});
    return {attention_output_.data};
}

ops::SublayerOutput Forward::mixture_of_experts(const Batch& batch, int layer) const {
    const LayerTensors& t = tensors_.layers[layer];
    const int used = config_.experts_used;
    int32_t* chosen = step_.chosen_in(layer) + size_t(batch.first_row) * used;

    batch.multiply(ffn_input_, {{w_[t.router], router_logits_}});
    const ops::Route route{batch.rows, router_logits_, config_.experts,       used,           nullptr, nullptr, 1, true,
                           chosen,     route_weights_, ops::Scoring::Softmax, batch.live_rows};
    batch.ops.run(route);
    const auto predictor = [&] {
        return batch.predict(ffn_input_, w_[tensors_.layers[layer + 1].router], route, step_);
    };
    const ops::RunExperts routed = batch.dispatch(layer,
                                                  {batch.rows.count, ffn_input_, chosen, used, w_[t.experts.gate],
                                                   w_[t.experts.up], w_[t.experts.down], no_clamp, route_outputs_},
                                                  predictor);
    batch.ops.run(routed);
    batch.combine(layer, routed);
    return {nullptr, route_outputs_, route_weights_, used};
}

}  // namespace tandem::models::granitemoe
