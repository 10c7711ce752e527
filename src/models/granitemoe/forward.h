// The forward pass of Granite: pre-norm layers of grouped-query attention and a softmax-routed mixture of experts.
#pragma once

#include "kv/state_spec.h"
#include "models/granitemoe/tensors.h"
#include "ops/gqa/operations.h"

namespace tandem::models::granitemoe {

// A sequence's whole state is its paged KV cache.
struct State {
    State(const Config& config, const ops::DeviceSpec& device);

    kv::StateSpec spec;
    std::vector<ops::gqa::KvCache> layers;
};

class Forward final : public Network {
public:
    Forward(const Config& config, const Tensors& tensors, const Binding& binding);

    void embed(const Batch& batch) const override;
    void run_layer(const Batch& batch, int layer) const override;
    void compute_logits(const Batch& batch, ops::FloatRows out) const override;

private:
    // Adds a sublayer's output to the residual stream, and normalises that into the next sublayer's input.
    void add_and_norm(const Batch& batch, const ops::SublayerOutput& finished, VectorRef norm,
                      const ops::Activations& input) const;
    [[nodiscard]] ops::SublayerOutput attention(const Batch& batch, int layer) const;
    [[nodiscard]] ops::SublayerOutput mixture_of_experts(const Batch& batch, int layer) const;
    [[nodiscard]] float* residual_of(const Batch& batch) const {
        return residual_ + size_t(batch.first_row) * config_.width;
    }

    const Config& config_;
    const Tensors& tensors_;
    const Weights& w_;
    const StepBuffers& step_;
    State state_;

    // These pass from layer to layer, so they hold every row of a step.
    float* residual_;
    ops::Activations attention_input_, head_input_;

    // These serve one batch at a time.
    ops::FloatRows queries_, keys_, values_, attention_output_, router_logits_;
    ops::Activations heads_output_, ffn_input_;
    float *route_weights_, *route_outputs_;
};

}  // namespace tandem::models::granitemoe
