#include "models/deepseek4/dspark.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace tandem::models::deepseek4 {

using namespace ops;
using namespace ops::deepseek;

namespace {

constexpr int most_deferred_taps = 64;

FloatRows row_of(FloatRows all, int row, int column = 0) { return {all.row(row) + column, all.stride}; }

// Every `block`-th row, from the one given.
FloatRows each_block(FloatRows first, int block) { return {first.data, first.stride * block}; }

void multiply_one(Operations& ops, const Matrix& matrix, int rows, const Activations& input, FloatRows out) {
    const Product product{matrix, out};
    ops.run(Multiply{rows, input, {&product, 1}});
}

}  // namespace

void Dspark::attach_to(Backbone& target, const Config& config, const Tensors& tensors, const Binding& binding) {
    if (!config.drafter) return;
    auto drafter = std::make_unique<Dspark>(target, config, tensors, binding);
    const DrafterInputs inputs{drafter->taps_, drafter->tap_of_row_, drafter->features_, drafter->head_input_};
    target.attach(std::move(drafter), inputs);
}

Dspark::Dspark(const Backbone& target, const Config& config, const Tensors& tensors, const Binding& binding)
    : target_(target),
      config_(config),
      tensors_(tensors),
      w_(binding.weights),
      step_(binding.step),
      sizes_(*config.drafter),
      heads_(tensors.drafter),
      capacity_(binding.capacity),
      max_tapped_rows_(std::clamp((capacity_.sequences + capacity_.snapshots()) * (config.window + kv::rollback_slack),
                                  max_decode_rows, capacity_.step_rows())) {
    Arena& arena = binding.arena;
    const auto input_of = [&](MatrixRef matrix, int rows) {
        return arena.take_activations(rows, w_[matrix].inputs, w_.input_forms({matrix}));
    };
    tapped_ = arena.take<Row>(max_tapped_rows_);
    tapped_snapshots_ = arena.take<RingSnapshot>(capacity_.snapshots());
    tap_of_row_ = arena.take<int32_t>(capacity_.step_rows());
    taps_ = arena.take_rows(max_tapped_rows_, w_[heads_.projection].inputs);

    unsigned key_forms = 0;
    for (const LayerTensors& layer : std::span(tensors.layers).last(sizes_.layers))
        key_forms |= w_.input_forms({layer.kv});
    taps_input_ = input_of(heads_.projection, max_tapped_rows_);
    context_ = arena.take_rows(max_tapped_rows_, config.width);
    context_input_ = arena.take_activations(max_tapped_rows_, config.width, key_forms);
    projected_keys_ = arena.take_rows(max_tapped_rows_, sizes_.layers * head_width);
    keys_ = arena.take(size_t(sizes_.layers) * max_tapped_rows_ * window_key_bytes(binding.device, config.version));

    const int runs = capacity_.drafted_runs(sizes_.block), rows = runs * sizes_.block;
    draft_rows_ = arena.take<Row>(rows);
    transposed_rows_ = arena.take<Row>(rows);
    features_ = arena.take_rows(rows, config.width + w_[heads_.markov_table].inputs);
    logits_ = arena.take_rows(rows, config.vocabulary);
    markov_logits_ = arena.take_rows(rows, config.vocabulary);
    head_input_ = input_of(heads_.output, rows);
    markov_input_ = input_of(heads_.markov_output, runs);
    if (heads_.confidence) confidence_input_ = input_of(heads_.confidence, rows);
}

// A step that makes no drafts only collects its taps, so a paused drafter's projection is read once for many steps.
void Dspark::before_decode(Backend& backend, std::span<const Row> rows, bool drafts) {
    // Within a window, no two deferred rows need the same slot of a ring buffer.
    const auto room = size_t(std::min({config_.window, most_deferred_taps, max_tapped_rows_, capacity_.batch_rows()}));
    const auto is_rewritten = [&](const Row& deferred) {
        return std::ranges::any_of(
            rows, [&](const Row& row) { return row.rings == deferred.rings && row.position <= deferred.position; });
    };
    if (drafts || deferred_.size() + rows.size() > room || std::ranges::any_of(deferred_, is_rewritten)) flush(backend);
    std::array<int32_t, max_decode_rows> tap_of_row{};
    std::iota(tap_of_row.begin(), tap_of_row.end(), int32_t(deferred_.size()));
    if (!drafts) std::ranges::fill(std::span(tap_of_row).subspan(rows.size()), -1);
    backend.upload(tap_of_row_, tap_of_row.data(), sizeof tap_of_row);
    if (!drafts) deferred_.insert(deferred_.end(), rows.begin(), rows.end());
}

// Ring buffers hold only the rows just before the end of a run or a snapshot, so no others are tapped.
void Dspark::before_prefill(Backend& backend, std::span<const Row> rows, std::span<const RingSnapshot> snapshots) {
    flush(backend);
    const int slots = config_.window + kv::rollback_slack;
    std::vector<Row> tapped;
    std::vector<RingSnapshot> tapped_snapshots;
    std::vector<int32_t> tap_of_row(rows.size(), -1);
    for (int index = 0; index < std::ssize(rows); ++index) {
        const Row& row = rows[index];
        const int to_snapshot = snapshots.empty() ? slots : snapshots.front().row - index;
        if (to_snapshot >= slots && row.position + slots < row.run_end) continue;
        tap_of_row[index] = int32_t(tapped.size());
        tapped.push_back(row);
        if (to_snapshot > 0) continue;
        tapped_snapshots.push_back({tap_of_row[index], snapshots.front().rings});
        snapshots = snapshots.subspan(1);
    }
    backend.upload(tapped_, tapped.data(), std::span(tapped).size_bytes());
    backend.upload(tap_of_row_, tap_of_row.data(), std::span(tap_of_row).size_bytes());
    prefill_taps_ = int(tapped.size());
    prefill_snapshots_ = int(tapped_snapshots.size());
    if (prefill_snapshots_ > 0)
        backend.upload(tapped_snapshots_, tapped_snapshots.data(), std::span(tapped_snapshots).size_bytes());
}

void Dspark::after_prefill(Operations& ops) const {
    store_keys(ops, {tapped_, prefill_taps_, capacity_.context}, {tapped_snapshots_, prefill_snapshots_});
}

void Dspark::flush(Backend& backend) {
    if (deferred_.empty()) return;
    backend.upload(tapped_, deferred_.data(), std::span(deferred_).size_bytes());
    store_keys(backend, {tapped_, int(deferred_.size()), capacity_.context});
    deferred_.clear();
}

void Dspark::store_keys(Operations& ops, const Rows& tapped, RingSnapshots snapshots) const {
    const float epsilon = config_.norm_epsilon;
    ops.run(Quantise{tapped.count, taps_, nullptr, epsilon, taps_input_});
    multiply_one(ops, w_[heads_.projection], tapped.count, taps_input_, context_);
    ops.run(Quantise{tapped.count, context_, w_[heads_.context_norm], epsilon, context_input_});

    const int first = config_.target_layers();
    Product keys[max_products];
    for (int i = 0; i < sizes_.layers; ++i)
        keys[i] = {w_[tensors_.layers[first + i].kv], row_of(projected_keys_, 0, i * head_width)};
    ops.run(Multiply{tapped.count, context_input_, {keys, size_t(sizes_.layers)}});
    AppendKv append{tapped, {}};
    for (int i = 0; i < sizes_.layers; ++i) {
        RingBuffer& window = append.rings[i] = target_.state_of(first + i).window;
        window.fresh = keys_ + size_t(i) * max_tapped_rows_ * window.entry_bytes;
        const float* norm = w_[tensors_.layers[first + i].kv_norm];
        ops.run(StoreKeys{
            tapped, keys[i].out, norm, window, {}, {}, target_.frequencies(first + i), epsilon, config_.version});
    }
    if (snapshots.count > 0)
        ops.run(SnapshotKv{tapped, snapshots, {append.rings[0], append.rings[1], append.rings[2]}});
    ops.run(append);
}

void Dspark::draft(const Batch& batch, int runs) const {
    Operations& ops = batch.ops;
    const int block = sizes_.block, rows = runs * block, context = capacity_.context + block;
    const auto chain = [&](int index) { return step_.tokens->chain + ptrdiff_t(index) * runs; };

    ops.run(Accept{step_.rows, step_.tokens->sampled, step_.drafts->runs, runs, sizes_.mask_token, block, draft_rows_,
                   transposed_rows_, chain(0)});
    const Batch drafts{ops, batch.owners, {draft_rows_, rows, context}};
    target_.start(drafts, heads_.embedding, config_.target_layers());
    for (int layer = config_.target_layers(); layer < std::ssize(config_.layers); ++layer)
        target_.run_layer(drafts, layer);
    multiply_one(ops, w_[heads_.output], rows, head_input_, logits_);

    // Each draft is sampled with the noise that the target will use at its position, so they agree as often as they
    // can.
    for (int j = 0; j < block; ++j) {
        const FloatRows markov_rows = each_block(row_of(features_, j, config_.width), block);
        const FloatRows added = each_block(row_of(markov_logits_, j), block);
        ops.run(LookUp{runs, w_[heads_.markov_table], chain(j), markov_rows});
        ops.run(Quantise{runs, markov_rows, nullptr, 0, markov_input_});
        multiply_one(ops, w_[heads_.markov_output], runs, markov_input_, added);
        ops.run(Sample{{transposed_rows_ + ptrdiff_t(j) * runs, runs, context},
                       each_block(row_of(logits_, j), block),
                       config_.vocabulary,
                       step_.drafts->sampling,
                       chain(j + 1),
                       added});
    }
    if (!heads_.confidence) return;
    ops.run(Quantise{rows, features_, nullptr, 0, confidence_input_});
    multiply_one(ops, w_[heads_.confidence], rows, confidence_input_, {step_.tokens->confidences[0], 4});
}

std::vector<float> Dspark::confidences(const StepTokens& tokens, int run) const {
    std::vector<float> chances;
    for (int row = run * sizes_.block; row < (run + 1) * sizes_.block && heads_.confidence; ++row)
        chances.push_back(1 / (1 + std::exp(-tokens.confidences[row][0] - heads_.confidence_bias)));
    return chances;
}

void Dspark::read_logits(device::Device& device, int row, std::span<float> out) const {
    std::vector<float> added(out.size());
    device.download(out.data(), row_of(logits_, row).data, out.size_bytes());
    device.download(added.data(), row_of(markov_logits_, row).data, out.size_bytes());
    std::ranges::transform(out, added, out.begin(), std::plus());
}

}  // namespace tandem::models::deepseek4
