#include "models/deepseek41/forward.h"

namespace tandem::models::deepseek41 {

using namespace ops;
using namespace ops::deepseek;

namespace {

// A token's table rows side by side, and the keys and the value that they become.
int engram_inputs(const Config& config) { return config.engram.columns() * engram_row_width; }
int engram_outputs(const Config& config) { return (stream_count + 1) * config.width; }

}  // namespace

Forward::Forward(const Config& config, const Tensors& tensors, const Binding& binding)
    : Backbone(config, tensors, binding, lay_out_state(config, binding.device),
               std::max(engram_inputs(config), engram_outputs(config))),
      own_(config),
      extras_(tensors.extras),
      half_depth_(config.half_depth()),
      engram_rows_(config, tensors, binding) {
    Arena& arena = binding.arena;
    const size_t step_rows = binding.capacity.step_rows();
    coefficients_ = arena.take<float>(step_rows * coefficient_count);
    selected_ = arena.take<int32_t>(step_rows * config.index_top_k);
    candidates_ = arena.take<int32_t>(step_rows * config.candidate_blocks);
    const auto input_for = [&](MatrixRef ExtraTensors::*matrix, int width) {
        unsigned forms = 0;
        for (const ExtraTensors& layer : extras_)
            forms |= w_.input_forms({layer.*matrix}, binding.capacity.approximate());
        return arena.take_activations(binding.capacity.batch_rows(), width, forms);
    };
    latent_ = input_for(&ExtraTensors::index_key, head_width);
    engram_input_ = input_for(&ExtraTensors::engram_kv, engram_inputs(config));
}

void Forward::start(const Batch& batch, MatrixRef embedding, int first_layer) const {
    float* streams = work_.carried.from_row(batch.first_row).streams;
    batch.ops.run(Embed{batch.rows, w_[embedding], streams, stream_count, 1, !in_drafter(first_layer)});
    merge(batch, {}, {tensors_.layers[first_layer].attention_mix, input_of(batch), {}}, true);
}

// In an upper layer of a prompt, few rows need an output, and a window more need a key. See HalfDepth.
void Forward::run_layer(const Batch& batch, int layer) const {
    const std::vector<Batch> keyed = batch.within(half_depth_.key_reach(layer)),
                             full = batch.within(half_depth_.reach(layer));
    if (!in_drafter(layer) && extras_[layer].engram_kv)
        for (const Batch& rows : own_.makes_rows(layer) ? std::span(&batch, 1) : std::span(keyed))
            add_engram(rows, layer);
    if (full.size() == 1 && Part{batch, full.front()}.is_whole()) return run_sublayers({batch, batch}, layer);

    if (own_.makes_rows(layer)) compress(batch, layer, {});
    for (const Batch& rows : keyed) {
        rows.multiply(input_of(rows), {{w_[tensors_.layers[layer].kv], work_.projected_key}});
        store_window_keys({batch, rows}, layer);
    }
    for (const Batch& rows : full) run_sublayers({batch, rows}, layer);
    keep_recent(batch, layer, keyed);
}

// A sublayer's coefficients are needed only at its end, so they are made beside one of its long GEMVs.
void Forward::run_sublayers(const Part& part, int layer) const {
    const Batch& batch = part.rows;
    const deepseek4::MixTensors& ffn_mix = tensors_.layers[layer].ffn_mix;
    merge(batch, attention(part, layer), {ffn_mix, work_.ffn_input, {}});
    const Dependency merged = batch.ops.now();
    weigh(batch, ffn_mix);
    merge(batch, mixture_of_experts(batch, layer, merged), successor_of(batch, layer));
}

void Forward::merge(const Batch& batch, const SublayerOutput& finished, const Successor& next, bool is_first) const {
    const float* coefficients = is_first ? nullptr : coefficients_ + size_t(batch.first_row) * coefficient_count;
    batch.ops.run(MergeStreams{batch.rows.count, work_.carried.from_row(batch.first_row).streams, coefficients,
                               finished, w_[next.mix.norm], config_.norm_epsilon, next.input, next.taps});
}

void Forward::weigh(const Batch& batch, const deepseek4::MixTensors& mix) const {
    batch.ops.run(WeighStreams{batch.rows.count, config_.width, work_.carried.from_row(batch.first_row).streams,
                               mix_weights(mix), config_.norm_epsilon, config_.mix_epsilon, config_.sinkhorn_rounds,
                               coefficients_ + size_t(batch.first_row) * coefficient_count});
}

// It changes the streams, so it makes the layer's input, and a drafter's tap of it, again.
void Forward::add_engram(const Batch& batch, int layer) const {
    const int rows = batch.rows.count;
    float* spare = work_.queries.data;
    const Matrix table = engram_rows_.on_device(layer, batch.first_row, rows);
    const FloatRows projected{spare, engram_outputs(own_)};
    batch.ops.run(LookUp{table.outputs, table, nullptr, {spare, engram_row_width}});
    batch.ops.run(Quantise{rows, {spare, engram_inputs(own_)}, nullptr, 0, engram_input_});
    batch.multiply(engram_input_, {{w_[extras_[layer].engram_kv], projected}});
    batch.ops.run(AddEngram{rows, config_.width, work_.carried.from_row(batch.first_row).streams, projected,
                            w_[extras_[layer].engram_gate], config_.norm_epsilon});
    merge(batch, {}, successor_of(batch, layer - 1), layer == 0);
}

// A part that is the whole batch also makes its keys here, so that with PDL those short operations run beside the long
// GEMVs.
SublayerOutput Forward::attention(const Part& part, int layer) const {
    const Batch& batch = part.rows;
    const deepseek4::LayerTensors& t = tensors_.layers[layer];
    Operations& ops = batch.ops;
    const Rows& rows = batch.rows;
    const float epsilon = config_.norm_epsilon;

    const Dependency merged = ops.now();
    batch.multiply(input_of(batch),
                   {{w_[t.q_a], work_.low_rank_query}, {part.is_whole() ? w_[t.kv] : Matrix{}, work_.projected_key}});
    ops.run(Quantise{rows.count, work_.low_rank_query, w_[t.q_a_norm], epsilon, work_.query_input});
    const Dependency query_normed = ops.now();
    if (part.is_whole() && own_.makes_rows(layer)) compress(batch, layer, merged);
    if (part.is_whole()) store_window_keys(part, layer);
    const int32_t* selected = select(batch, layer, query_normed);
    batch.multiply(work_.query_input, {{w_[t.q_b], work_.queries}}, query_normed);
    ops.run(Attend{rows, work_.queries, config_.heads, w_[t.sinks], window_of(part, layer), config_.window,
                   state_of(layer).keys, selected, config_.index_top_k, frequencies(layer), epsilon, work_.heads_output,
                   in_drafter(layer), Version::V41});
    const Dependency attended = ops.now();
    if (part.is_whole() && !in_drafter(layer)) keep_recent(batch, layer, {&batch, 1});

    batch.multiply(work_.heads_output, {{w_[t.output_a], work_.low_rank_output, config_.output_groups}}, attended);
    ops.run(Quantise{rows.count, work_.low_rank_output, nullptr, epsilon, work_.low_rank_input});
    const Dependency low_rank_ready = ops.now();
    weigh(batch, t.attention_mix);
    batch.multiply(work_.low_rank_input, {{w_[t.output_b], work_.sublayer_output}}, low_rank_ready);
    return {work_.sublayer_output.data};
}

RingBuffer Forward::window_of(const Part& part, int layer) const {
    const RingBuffer whole = with_fresh(state_of(layer).window, work_.keys);
    return with_fresh(whole, whole.fresh_entry(part.rows.first_row - part.batch.first_row));
}

void Forward::store_window_keys(const Part& part, int layer) const {
    part.rows.ops.run(StoreKeys{part.rows.rows,
                                work_.projected_key,
                                w_[tensors_.layers[layer].kv_norm],
                                window_of(part, layer),
                                {},
                                {},
                                frequencies(layer),
                                config_.norm_epsilon,
                                Version::V41});
}

void Forward::compress(const Batch& batch, int layer, Dependency input_ready) const {
    const deepseek4::CompressorTensors& t = tensors_.layers[layer].compressor;
    const deepseek4::LayerState& kept = state_of(layer);
    const int entry_floats = kept.keys.ratio * head_width;
    const FloatRows index_keys{work_.index_projections, index_width};
    batch.multiply(
        input_of(batch),
        {{w_[t.kv], {work_.projections, entry_floats}}, {w_[t.gate], {work_.projections + head_width, entry_floats}}},
        input_ready);
    batch.ops.run(PoolRows{batch.rows, with_fresh(kept.projections, work_.projections), w_[t.norm], frequencies(layer),
                           config_.norm_epsilon, kept.keys, latent_});
    batch.multiply(latent_, {{w_[extras_[layer].index_key], index_keys}});
    batch.ops.run(StoreIndexKeys{batch.rows, index_keys, w_[extras_[layer].index_key_norm], frequencies(layer),
                                 config_.norm_epsilon, kept.index_keys});
}

const int32_t* Forward::select(const Batch& batch, int layer, Dependency query_ready) const {
    const Compressed& keys = state_of(layer).index_keys;
    if (batch.mode == PrefillMode::Dense || keys.visible(batch.rows.context - 1) <= config_.index_top_k) return nullptr;
    int32_t* selected = selected_ + size_t(batch.first_row) * config_.index_top_k;
    if (!own_.selects(layer)) return selected;

    Candidates candidates;
    if (own_.candidate_source >= 0 && layer >= own_.candidate_source)
        candidates = {candidates_ + size_t(batch.first_row) * own_.candidate_blocks, own_.candidate_blocks,
                      own_.candidate_block_rows, layer == own_.candidate_source};
    const deepseek4::LayerTensors& t = tensors_.layers[layer];
    batch.multiply(input_of(batch), {{w_[t.index_proj], work_.index_weights}}, query_ready);
    batch.multiply(work_.query_input, {{w_[t.index_q_b], work_.index_queries}}, query_ready);
    batch.ops.run(SelectKeys{batch.rows, work_.index_queries, work_.index_weights, config_.index_heads, keys,
                             frequencies(layer), config_.index_top_k, selected, Version::V41, candidates});
    return selected;
}

// Only the `keyed` rows have window keys. Those before a snapshot are among them.
void Forward::keep_recent(const Batch& batch, int layer, std::span<const Batch> keyed) const {
    const RingBuffer projections = with_fresh(state_of(layer).projections, work_.projections);
    if (batch.snapshots.count > 0)
        batch.ops.run(SnapshotKv{batch.rows, batch.snapshots, {window_of({batch, batch}, layer), projections, {}}});
    if (projections.slots > 0) batch.ops.run(AppendKv{batch.rows, {projections, {}, {}}});
    for (const Batch& rows : keyed) batch.ops.run(AppendKv{rows.rows, {window_of({batch, rows}, layer), {}, {}}});
}

}  // namespace tandem::models::deepseek41
