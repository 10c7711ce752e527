#include "models/deepseek4/forward.h"

#include <array>
#include "ops/deepseek/operations.h"

namespace tandem::models {
namespace {

using namespace ops;
using namespace ops::deepseek;

// The products that read one input. A matrix that the layer does not have is left out.
class Products {
public:
    Products& add(const Matrix& matrix, FloatRows out, int groups = 1) {
        if (matrix.outputs > 0) list_.at(count_++) = {matrix, out, groups};
        return *this;
    }
    // An entry of a compressor's projections is its values, then its scores.
    Products& add(const CompressorWeights& compressor, float* entries) {
        const int channels = compressor.kv.outputs;
        return add(compressor.kv, {entries, 2 * channels}).add(compressor.gate, {entries + channels, 2 * channels});
    }
    [[nodiscard]] Multiply of(const Activations& input, int rows) const {
        return {rows, input, {list_.data(), count_}};
    }

private:
    std::array<Product, max_products> list_{};
    size_t count_ = 0;
};

RingBuffer with_fresh(RingBuffer ring, void* entries) {
    ring.fresh = static_cast<std::byte*>(entries);
    return ring;
}

}  // namespace

void Forward::embed(size_t first_layer) const {
    const bool drafts = in_drafter(first_layer);
    ops.run(
        Embed{rows, drafts ? weights.drafter.embedding : weights.embedding, work.streams, stream_count, 1, !drafts});
    ops.run(mix({}, weights.layers[first_layer].attention_mix, work.attention_input));
}

void Forward::run_layer(size_t layer) const {
    ops.run(mix(attention(layer), weights.layers[layer].ffn_mix, work.ffn_input));
    MixStreams next = mix(mixture_of_experts(layer), weights.output_mix, work.head_input);
    if (layer + 1 != config.target_layers() && layer + 1 < weights.layers.size()) {
        next.weights = weights.layers[layer + 1].attention_mix;
        next.out = work.attention_input;
    } else if (in_drafter(layer)) {
        next.weights = weights.drafter.output_mix;
        next.out = work.draft.head_input;
        next.collapsed = work.draft.features;
    }
    for (size_t tap = 0; config.drafter && tap < config.drafter->taps.size(); ++tap) {
        if (size_t(config.drafter->taps[tap]) != layer) continue;
        next.mean = {work.draft.taps.data + tap * config.width, work.draft.taps.stride};
        next.mean_rows = taps_all ? nullptr : work.draft.tap_of_row;
    }
    ops.run(next);
}

void Forward::run_head() const {
    ops.run(Products().add(weights.output, work.logits).of(work.head_input, rows.count));
    ops.run(Sample{rows, work.logits, config.vocabulary, work.sampling, work.tokens->drawn});
}

MixStreams Forward::mix(const SublayerOutput& finished, const MixWeights& next, const Activations& input) const {
    return {rows.count,         work.streams,           work.mixing, finished, next, config.norm_epsilon,
            config.mix_epsilon, config.sinkhorn_rounds, input};
}

void Forward::multiply(Multiply op, Dependency after) const {
    if (op.products.empty()) return;
    op.approximate = approximate;
    op.after = after;
    ops.run(op);
}

SublayerOutput Forward::attention(size_t layer) const {
    const LayerWeights& w = weights.layers[layer];
    const LayerState& kept = state.layers[layer];
    const float epsilon = config.norm_epsilon;
    const RingBuffer window = with_fresh(kept.window, work.keys);
    const Compressor compressor{with_fresh(kept.projections, work.projections), w.compressor.position_bias,
                                w.compressor.norm, kept.keys};
    const Compressor indexer{with_fresh(kept.index_projections, work.index_projections),
                             w.index_compressor.position_bias, w.index_compressor.norm, kept.index_keys};
    // While every compressed row would be selected, the indexer needs no query.
    const bool selecting = selects && kept.index_keys.visible(rows.context - 1) > config.index_top_k;

    // Short operations come first, so that the long products that do not need them can run beside them.
    const Dependency mixed = ops.now();
    multiply(
        Products().add(w.q_a, work.low_rank_query).add(w.kv, work.projected_key).of(work.attention_input, rows.count));
    ops.run(Quantise{rows.count, work.low_rank_query, w.q_norm, epsilon, work.query_input});
    const Dependency query_normed = ops.now();
    multiply(Products()
                 .add(w.compressor, work.projections)
                 .add(w.index_compressor, work.index_projections)
                 .add(selecting ? w.index_proj : Matrix{}, work.index_weights)
                 .of(work.attention_input, rows.count),
             mixed);
    ops.run(StoreKeys{rows, work.projected_key, w.kv_norm, window, compressor, indexer, w.frequencies, epsilon});
    if (selecting) {
        multiply(Products().add(w.index_q_b, work.index_queries).of(work.query_input, rows.count), query_normed);
        ops.run(SelectKeys{rows, work.index_queries, work.index_weights, config.index_heads, kept.index_keys,
                           w.frequencies, config.index_top_k, work.selected});
    }
    multiply(Products().add(w.q_b, work.queries).of(work.query_input, rows.count), query_normed);
    ops.run(Attend{rows, work.queries, config.heads, w.sinks, window, config.window, kept.keys,
                   selecting ? work.selected : nullptr, config.index_top_k, w.frequencies, epsilon, work.heads_output,
                   in_drafter(layer)});
    const Dependency attended = ops.now();
    if (!in_drafter(layer)) ops.run(AppendKv{rows, {window, compressor.projections, indexer.projections}});

    multiply(Products().add(w.output_a, work.low_rank_output, config.output_groups).of(work.heads_output, rows.count),
             attended);
    ops.run(Quantise{rows.count, work.low_rank_output, nullptr, epsilon, work.low_rank_input});
    multiply(Products().add(w.output_b, work.sublayer_output).of(work.low_rank_input, rows.count));
    return {work.sublayer_output.data};
}

SublayerOutput Forward::mixture_of_experts(size_t layer) const {
    const LayerWeights& w = weights.layers[layer];
    const LayerConfig& limits = config.layers[layer];
    int32_t* chosen = work.chosen_in(layer);
    RunExperts routed{rows.count,          work.ffn_input,      chosen,
                      config.experts_used, w.experts.gate,      w.experts.up,
                      w.experts.down,      limits.expert_clamp, work.route_outputs};

    multiply(Products()
                 .add(w.router, work.router_logits)
                 .add(w.shared.gate, work.shared_gate)
                 .add(w.shared.up, work.shared_up)
                 .of(work.ffn_input, rows.count));
    ops.run(Activate{rows.count, work.shared_gate, work.shared_up, limits.shared_clamp, work.shared_hidden});
    const Dependency activated = ops.now();
    ops.run(Route{rows, work.router_logits, config.experts_in(layer), config.experts_used, w.route_table, w.router_bias,
                  config.route_scale, config.normalise_routes, chosen, work.route_weights});
    const bool divided = owners != nullptr && layer < config.divided_layers();
    if (divided) routed = owners->dispatch(ops, int(layer), routed);
    routed.after = ops.now();
    multiply(Products().add(w.shared.down, work.sublayer_output).of(work.shared_hidden, rows.count), activated);
    ops.run(routed);
    if (divided) owners->combine(ops, int(layer), routed);
    return {work.sublayer_output.data, work.route_outputs, work.route_weights, config.experts_used};
}

}  // namespace tandem::models
