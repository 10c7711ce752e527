#include "models/deepseek4/forward.h"

namespace tandem::models::deepseek4 {

using namespace ops;
using namespace ops::deepseek;

namespace {

// An entry of a compressor's projections is its values, then its scores.
Product values_of(const Matrix& kv, float* entries) { return {kv, {entries, 2 * kv.outputs}}; }
Product scores_of(const Matrix& gate, float* entries) { return {gate, {entries + gate.outputs, 2 * gate.outputs}}; }

}  // namespace

void Forward::start(const Batch& batch, MatrixRef embedding, int first_layer) const {
    const Carried carried = work_.carried.from_row(batch.first_row);
    batch.ops.run(Embed{batch.rows, w_[embedding], carried.streams, stream_count, 1, !in_drafter(first_layer)});
    mix(batch, {}, {tensors_.layers[first_layer].attention_mix, carried.attention_input, {}});
}

void Forward::run_layer(const Batch& batch, int layer) const {
    mix(batch, attention(batch, layer), {tensors_.layers[layer].ffn_mix, work_.ffn_input, {}});
    mix(batch, mixture_of_experts(batch, layer, batch.ops.now()), successor_of(batch, layer));
}

void Forward::mix(const Batch& batch, const SublayerOutput& finished, const Successor& next) const {
    const Carried carried = work_.carried.from_row(batch.first_row);
    batch.ops.run(MixStreams{batch.rows.count, carried.streams, carried.mixing, finished, mix_weights(next.mix),
                             config_.norm_epsilon, config_.mix_epsilon, config_.sinkhorn_rounds, next.input,
                             next.taps});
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

    batch.multiply_and_round(work_.heads_output, {w_[t.output_a], work_.low_rank_output, config_.output_groups},
                             work_.low_rank_input, attended);
    batch.multiply(work_.low_rank_input, {{w_[t.output_b], work_.sublayer_output}});
    return {work_.sublayer_output.data};
}

}  // namespace tandem::models::deepseek4
