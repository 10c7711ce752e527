#include "models/deepseek4/backbone.h"

#include <algorithm>

namespace tandem::models::deepseek4 {

using namespace ops;
using namespace ops::deepseek;

Backbone::Backbone(const Config& config, const Tensors& tensors, const Binding& binding, State state, int spare_floats)
    : config_(config),
      tensors_(tensors),
      w_(binding.weights),
      step_(binding.step),
      state_(std::move(state)),
      work_(config, tensors, binding, spare_floats) {}

void Backbone::attach(std::unique_ptr<Drafter> drafter, const DrafterInputs& inputs) {
    drafter_ = std::move(drafter);
    for_drafter_ = inputs;
}

void Backbone::compute_logits(const Batch& batch, FloatRows out) const {
    batch.multiply_exactly(work_.carried.head_input.from_row(batch.first_row), {{w_[tensors_.output], out}});
}

const uint64_t* Backbone::frequencies(int layer) const {
    return w_[config_.layers[layer].ratio == 0 ? tensors_.plain_frequencies : tensors_.yarn_frequencies];
}

RingBuffer Backbone::with_fresh(RingBuffer ring, void* entries) {
    ring.fresh = static_cast<std::byte*>(entries);
    return ring;
}

MixWeights Backbone::mix_weights(const MixTensors& mix) const {
    return {w_[mix.fn], w_[mix.base], w_[mix.scale], w_[mix.norm], int(mix.base->dims[0])};
}

Backbone::Successor Backbone::successor_of(const Batch& batch, int layer) const {
    Taps taps;
    if (drafter_) {
        if (layer + 1 == std::ssize(config_.layers))
            return {tensors_.drafter.output_mix, for_drafter_.head_input, {.collapsed = for_drafter_.hidden}};
        const std::vector<int>& tapped = config_.drafter->taps;
        if (const auto tap = std::ranges::find(tapped, layer); tap != tapped.end()) {
            taps.mean = {for_drafter_.means.data + (tap - tapped.begin()) * config_.width, for_drafter_.means.stride};
            taps.mean_rows = for_drafter_.place_of_row + batch.first_row;
        }
    }
    const Carried carried = work_.carried.from_row(batch.first_row);
    if (layer + 1 == config_.target_layers()) return {tensors_.output_mix, carried.head_input, taps};
    return {tensors_.layers[layer + 1].attention_mix, carried.attention_input, taps};
}

SublayerOutput Backbone::mixture_of_experts(const Batch& batch, int layer, Dependency input_ready) const {
    const LayerTensors& t = tensors_.layers[layer];
    const LayerConfig& of_layer = config_.layers[layer];
    Operations& ops = batch.ops;
    const int rows = batch.rows.count, used = in_drafter(layer) ? config_.drafter->experts_used : config_.experts_used;
    int32_t* chosen = step_.chosen_in(layer) + size_t(batch.first_row) * used;

    // The routed experts take longest, so their routes are found and sent first. The shared expert runs beside that.
    batch.multiply(work_.ffn_input, {{w_[t.router], work_.router_logits}}, input_ready);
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
                     batch.live_rows,
                     config_.version == Version::V4 ? 0x1p-14F : 1e-20F};
    };
    ops.run(route_of(layer));
    const auto predictor = [&] {
        return batch.predict(work_.ffn_input, w_[tensors_.layers[layer + 1].router], route_of(layer + 1), step_);
    };
    RunExperts routed = batch.dispatch(layer,
                                       {rows, work_.ffn_input, chosen, used, w_[t.experts.gate], w_[t.experts.up],
                                        w_[t.experts.down], of_layer.expert_clamp, work_.route_outputs},
                                       predictor);
    routed.after = ops.now();
    batch.multiply(work_.ffn_input, {{w_[t.shared.gate], work_.shared_gate}, {w_[t.shared.up], work_.shared_up}},
                   input_ready);
    ops.run(Activate{rows, work_.shared_gate, work_.shared_up, of_layer.shared_clamp, work_.shared_hidden});
    const Product shared_down{w_[t.shared.down], work_.sublayer_output};
    const Multiply beside = batch.multiply_op(work_.shared_hidden, {&shared_down, 1}, ops.now());
    RunExperts with_shared = routed;
    with_shared.beside = &beside;
    ops.run(with_shared);
    batch.combine(layer, routed);
    return {work_.sublayer_output.data, work_.route_outputs, work_.route_weights, used};
}

}  // namespace tandem::models::deepseek4
