// The forward pass of DeepSeek V4 Flash.
#pragma once

#include "models/deepseek4/backbone.h"

namespace tandem::models::deepseek4 {

class Forward final : public Backbone {
public:
    Forward(const Config& config, const Tensors& tensors, const Binding& binding)
        : Backbone(config, tensors, binding, lay_out_state(config, binding.device)) {}

    void start(const Batch& batch, MatrixRef embedding, int first_layer) const override;
    void run_layer(const Batch& batch, int layer) const override;

private:
    void mix(const Batch& batch, const ops::SublayerOutput& finished, const Successor& next) const;
    [[nodiscard]] ops::SublayerOutput attention(const Batch& batch, int layer) const;
};

}  // namespace tandem::models::deepseek4
