// What the forward passes of V4 and V4.1 share: the mixture of experts, the output head, and a drafter's taps.
#pragma once

#include "models/deepseek4/buffers.h"
#include "models/deepseek4/state.h"

namespace tandem::models::deepseek4 {

// Where the forward pass leaves what a drafter reads.
struct DrafterInputs {
    ops::FloatRows means;         // of the streams after each tapped layer, side by side
    const int32_t* place_of_row;  // for each row of the step, its row of `means` or -1
    ops::FloatRows hidden;        // after the drafter's last layer, before the norm
    ops::Activations head_input;  // and after it
};

class Backbone : public Network {
public:
    void embed(const Batch& batch) const override { start(batch, tensors_.embedding, 0); }
    void compute_logits(const Batch& batch, ops::FloatRows out) const override;
    [[nodiscard]] Drafter* drafter() override { return drafter_.get(); }

    // A drafter's layers are ordinary ones, so it uses these and `run_layer`.
    void attach(std::unique_ptr<Drafter> drafter, const DrafterInputs& inputs);
    virtual void start(const Batch& batch, MatrixRef embedding, int first_layer) const = 0;
    [[nodiscard]] const uint64_t* frequencies(int layer) const;
    [[nodiscard]] const LayerState& state_of(int layer) const { return state_.layers[layer]; }

protected:
    // The hyper-connection that follows a layer: whose input it makes, and what a drafter takes from it.
    struct Successor {
        const MixTensors& mix;
        ops::Activations input;
        ops::deepseek::Taps taps;
    };

    Backbone(const Config& config, const Tensors& tensors, const Binding& binding, State state, int spare_floats = 0);

    [[nodiscard]] bool in_drafter(int layer) const { return layer >= config_.target_layers(); }
    [[nodiscard]] static ops::deepseek::RingBuffer with_fresh(ops::deepseek::RingBuffer ring, void* entries);
    [[nodiscard]] ops::deepseek::MixWeights mix_weights(const MixTensors& mix) const;
    [[nodiscard]] Successor successor_of(const Batch& batch, int layer) const;
    // It reads the buffers' `ffn_input`.
    [[nodiscard]] ops::SublayerOutput mixture_of_experts(const Batch& batch, int layer,
                                                         ops::Dependency input_ready) const;

    const Config& config_;
    const Tensors& tensors_;
    const Weights& w_;
    const StepBuffers& step_;
    State state_;
    Buffers work_;

private:
    std::unique_ptr<Drafter> drafter_;
    DrafterInputs for_drafter_{};
};

}  // namespace tandem::models::deepseek4
