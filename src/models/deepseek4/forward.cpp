#include "models/deepseek4/forward.h"

namespace tandem::models::deepseek4 {

using namespace ops;
using namespace ops::deepseek;

namespace {

RingBuffer with_fresh(RingBuffer ring, void* entries) {
    ring.fresh = static_cast<std::byte*>(entries);
    return ring;
}

// An entry of a compressor's projections is its values, then its scores.
Product values_of(const Matrix& kv, float* entries) { return {kv, {entries, 2 * kv.outputs}}; }
Product scores_of(const Matrix& gate, float* entries) { return {gate, {entries + gate.outputs, 2 * gate.outputs}}; }

}  // namespace

Forward::Forward(const Config& config, const Tensors& tensors, const Binding& binding)
    : config_(config),
      tensors_(tensors),
      w_(binding.weights),
      step_(binding.step),
      state_(config, binding.device),
      work_(config, tensors, binding) {}

void Forward::start(const Batch& batch, MatrixRef embedding, int first_layer) const {
    const Carried carried = work_.carried.from_row(batch.first_row);
    batch.ops.run(Embed{batch.rows, w_[embedding], carried.streams, stream_count, 1, !in_drafter(first_layer)});
    batch.ops.run(mix(batch, {}, tensors_.layers[first_layer].attention_mix, carried.attention_input));
}

MixStreams Forward::run_sublayers(const Batch& batch, int layer) const {
    const Carried carried = work_.carried.from_row(batch.first_row);
    batch.ops.run(mix(batch, attention(batch, layer), tensors_.layers[layer].ffn_mix, work_.ffn_input));
    const SublayerOutput experts = mixture_of_experts(batch, layer);
    const bool is_last = layer + 1 == config_.target_layers() || layer + 1 == std::ssize(config_.layers);
    return is_last ? mix(batch, experts, tensors_.output_mix, carried.head_input)
                   : mix(batch, experts, tensors_.layers[layer + 1].attention_mix, carried.attention_input);
}

void Forward::compute_logits(const Batch& batch, FloatRows out) const {
    batch.multiply_exactly(work_.carried.head_input.from_row(batch.first_row), {{w_[tensors_.output], out}});
}

MixWeights Forward::mix_weights(const MixTensors& mix) const {
    return {w_[mix.fn], w_[mix.base], w_[mix.scale], w_[mix.norm], int(mix.base->dims[0])};
}

const uint64_t* Forward::frequencies(int layer) const {
    return w_[config_.layers[layer].ratio == 0 ? tensors_.plain_frequencies : tensors_.yarn_frequencies];
}

MixStreams Forward::mix(const Batch& batch, const SublayerOutput& finished, const MixTensors& next,
                        const Activations& input) const {
    const Carried carried = work_.carried.from_row(batch.first_row);
    return {batch.rows.count,     carried.streams,     carried.mixing,          finished, mix_weights(next),
            config_.norm_epsilon, config_.mix_epsilon, config_.sinkhorn_rounds, input};
}

SublayerOutput Forward::attention(const Batch& batch, int layer) const {
    const LayerTensors& t = tensors_.layers[layer];
    const LayerState& kept = state_.layers[layer];
    Operations& ops = batch.ops;
    const Rows& rows = batch.rows;
    const Activations input = work_.carried.attention_input.from_row(batch.first_row);
    const float epsilon = config_.norm_epsilon;
    const RingBuffer window = with_fresh(kept.window, work_.keys);
    const Compressor compressor{with_fresh(kept.projections, work_.projections), w_[t.compressor.ape],
                                w_[t.compressor.norm], kept.keys};
    const Compressor indexer{with_fresh(kept.index_projections, work_.index_projections), w_[t.index_compressor.ape],
                             w_[t.index_compressor.norm], kept.index_keys};
    // While every compressed row would be selected, the indexer needs no query.
    const bool selecting =
        batch.mode != PrefillMode::Dense && kept.index_keys.visible(rows.context - 1) > config_.index_top_k;

    // Short operations come first, so that with PDL the long GEMVs that do not depend on them run beside them.
    const Dependency mixed = ops.now();
    batch.multiply(input, {{w_[t.q_a], work_.low_rank_query}, {w_[t.kv], work_.projected_key}});
    ops.run(Quantise{rows.count, work_.low_rank_query, w_[t.q_a_norm], epsilon, work_.query_input});
    const Dependency query_normed = ops.now();
    batch.multiply(input,
                   {values_of(w_[t.compressor.kv], work_.projections),
                    scores_of(w_[t.compressor.gate], work_.projections),
                    values_of(w_[t.index_compressor.kv], work_.index_projections),
                    scores_of(w_[t.index_compressor.gate], work_.index_projections),
                    {selecting ? w_[t.index_proj] : Matrix{}, work_.index_weights}},
                   mixed);
    ops.run(
        StoreKeys{rows, work_.projected_key, w_[t.kv_norm], window, compressor, indexer, frequencies(layer), epsilon});
    if (selecting) {
        batch.multiply(work_.query_input, {{w_[t.index_q_b], work_.index_queries}}, query_normed);
        ops.run(SelectKeys{rows, work_.index_queries, work_.index_weights, config_.index_heads, kept.index_keys,
                           frequencies(layer), config_.index_top_k, work_.selected});
    }
    batch.multiply(work_.query_input, {{w_[t.q_b], work_.queries}}, query_normed);
    ops.run(Attend{rows, work_.queries, config_.heads, w_[t.sinks], window, config_.window, kept.keys,
                   selecting ? work_.selected : nullptr, config_.index_top_k, frequencies(layer), epsilon,
                   work_.heads_output, in_drafter(layer)});
    const Dependency attended = ops.now();
    if (batch.snapshots.count > 0)
        ops.run(SnapshotKv{rows, batch.snapshots, {window, compressor.projections, indexer.projections}});
    if (!in_drafter(layer)) ops.run(AppendKv{rows, {window, compressor.projections, indexer.projections}});

    batch.multiply(work_.heads_output, {{w_[t.output_a], work_.low_rank_output, config_.output_groups}}, attended);
    ops.run(Quantise{rows.count, work_.low_rank_output, nullptr, epsilon, work_.low_rank_input});
    batch.multiply(work_.low_rank_input, {{w_[t.output_b], work_.sublayer_output}});
    return {work_.sublayer_output.data};
}

SublayerOutput Forward::mixture_of_experts(const Batch& batch, int layer) const {
    const LayerTensors& t = tensors_.layers[layer];
    const LayerConfig& of_layer = config_.layers[layer];
    Operations& ops = batch.ops;
    const int rows = batch.rows.count, used = config_.experts_used;
    int32_t* chosen = step_.chosen_in(layer) + size_t(batch.first_row) * used;

    batch.multiply(work_.ffn_input, {{w_[t.router], work_.router_logits},
                                     {w_[t.shared.gate], work_.shared_gate},
                                     {w_[t.shared.up], work_.shared_up}});
    ops.run(Activate{rows, work_.shared_gate, work_.shared_up, of_layer.shared_clamp, work_.shared_hidden});
    const Dependency activated = ops.now();
    const auto route_of = [&](int index) {
        const LayerTensors& own = tensors_.layers[index];
        return Route{batch.rows,
                     work_.router_logits,
                     config_.layers[index].experts,
                     used,
                     w_[own.route_table],
                     w_[own.router_bias],
                     config_.route_scale,
                     config_.normalise_routes,
                     chosen,
                     work_.route_weights,
                     Scoring::SqrtSoftplus,
                     batch.live_rows};
    };
    ops.run(route_of(layer));
    const int32_t* predicted =
        batch.predicts(layer)
            ? batch.predict(work_.ffn_input, w_[tensors_.layers[layer + 1].router], route_of(layer + 1), step_)
            : nullptr;
    RunExperts routed = batch.dispatch(layer,
                                       {rows, work_.ffn_input, chosen, used, w_[t.experts.gate], w_[t.experts.up],
                                        w_[t.experts.down], of_layer.expert_clamp, work_.route_outputs},
                                       predicted);
    routed.after = ops.now();
    batch.multiply(work_.shared_hidden, {{w_[t.shared.down], work_.sublayer_output}}, activated);
    ops.run(routed);
    batch.combine(layer, routed);
    return {work_.sublayer_output.data, work_.route_outputs, work_.route_weights, used};
}

}  // namespace tandem::models::deepseek4
