// The forward pass of DeepSeek V4 Flash.
#pragma once

#include "models/deepseek4/buffers.h"
#include "models/deepseek4/state.h"

namespace tandem::models::deepseek4 {

class Forward : public Network {
public:
    Forward(const Config& config, const Tensors& tensors, const Binding& binding);

    void embed(const Batch& batch) const override { start(batch, tensors_.embedding, 0); }
    void run_layer(const Batch& batch, int layer) const override { batch.ops.run(run_sublayers(batch, layer)); }
    void compute_logits(const Batch& batch, ops::FloatRows out) const override;

protected:
    // A drafter's layers are ordinary ones, so it reuses these.
    void start(const Batch& batch, MatrixRef embedding, int first_layer) const;
    // Runs a layer but for its last hyper-connection, which it returns so that a drafter can tap it.
    [[nodiscard]] ops::deepseek::MixStreams run_sublayers(const Batch& batch, int layer) const;
    [[nodiscard]] ops::deepseek::MixWeights mix_weights(const MixTensors& mix) const;
    [[nodiscard]] const uint64_t* frequencies(int layer) const;
    [[nodiscard]] bool in_drafter(int layer) const { return layer >= config_.target_layers(); }

    const Config& config_;
    const Tensors& tensors_;
    const Weights& w_;
    const StepBuffers& step_;
    State state_;

private:
    [[nodiscard]] ops::deepseek::MixStreams mix(const Batch& batch, const ops::SublayerOutput& finished,
                                                const MixTensors& next, const ops::Activations& input) const;
    [[nodiscard]] ops::SublayerOutput attention(const Batch& batch, int layer) const;
    [[nodiscard]] ops::SublayerOutput mixture_of_experts(const Batch& batch, int layer) const;

    Buffers work_;
};

}  // namespace tandem::models::deepseek4
