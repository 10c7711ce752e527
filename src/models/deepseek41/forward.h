// The forward pass of DeepSeek V4.1 Flash, as its checkpoint 1017 defines it.
#pragma once

#include "models/deepseek4/backbone.h"
#include "models/deepseek41/engram_rows.h"
#include "models/deepseek41/state.h"
#include "ops/deepseek/v41_operations.h"

namespace tandem::models::deepseek41 {

class Forward final : public deepseek4::Backbone {
public:
    Forward(const Config& config, const Tensors& tensors, const Binding& binding);

    void start(const Batch& batch, MatrixRef embedding, int first_layer) const override;
    void run_layer(const Batch& batch, int layer) const override;
    [[nodiscard]] HostInputs* host_inputs() override { return &engram_rows_; }

private:
    // Some rows of a batch. Fresh window keys lie by the batch's rows, since a part attends to those before it.
    struct Part {
        const Batch& batch;
        const Batch& rows;

        [[nodiscard]] bool is_whole() const { return rows.rows.count == batch.rows.count; }
    };

    void run_sublayers(const Part& part, int layer) const;
    void merge(const Batch& batch, const ops::SublayerOutput& finished, const Successor& next,
               bool is_first = false) const;
    void weigh(const Batch& batch, const deepseek4::MixTensors& mix) const;
    void add_engram(const Batch& batch, int layer) const;

    [[nodiscard]] ops::SublayerOutput attention(const Part& part, int layer) const;
    void store_window_keys(const Part& part, int layer) const;
    void compress(const Batch& batch, int layer, ops::Dependency input_ready) const;
    // Gives the rows' selections, or null while they attend to every compressed row.
    [[nodiscard]] const int32_t* select(const Batch& batch, int layer, ops::Dependency query_ready) const;
    void keep_recent(const Batch& batch, int layer, std::span<const Batch> keyed) const;

    [[nodiscard]] ops::deepseek::RingBuffer window_of(const Part& part, int layer) const;
    [[nodiscard]] ops::Activations input_of(const Batch& batch) const {
        return work_.carried.attention_input.from_row(batch.first_row);
    }

    const Config& own_;
    std::span<const ExtraTensors> extras_;
    HalfDepth half_depth_;
    EngramRows engram_rows_;

    // These pass from layer to layer, for every row of a step.
    float* coefficients_;
    int32_t *selected_, *candidates_;
    // These serve one batch at a time.
    ops::Activations latent_, engram_input_;
};

}  // namespace tandem::models::deepseek41
