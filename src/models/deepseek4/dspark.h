// The DSpark drafter of V4 and V4.1. It taps the hidden states after a few of the target's layers. Its whole
// state is one key in each of its own layers for each recent position, made from those taps. The keys of rejected rows
// land in the ring buffers' slack, so it needs no rollback.
#pragma once

#include "models/deepseek4/backbone.h"

namespace tandem::models::deepseek4 {

class Dspark final : public Drafter {
public:
    // Gives the forward pass a drafter, if the configuration has one.
    static void attach_to(Backbone& target, const Config& config, const Tensors& tensors, const Binding& binding);

    Dspark(const Backbone& target, const Config& config, const Tensors& tensors, const Binding& binding);

    void before_decode(ops::Backend& backend, std::span<const ops::Row> rows, bool drafts) override;
    void before_prefill(ops::Backend& backend, std::span<const ops::Row> rows,
                        std::span<const ops::RingSnapshot> snapshots) override;
    void flush(ops::Backend& backend) override;
    void after_decode(const Batch& batch) const override { store_keys(batch.ops, batch.rows); }
    void after_prefill(ops::Operations& ops) const override;
    void draft(const Batch& batch, int runs) const override;

    [[nodiscard]] std::vector<float> confidences(const StepTokens& tokens, int run) const override;
    void read_logits(device::Device& device, int row, std::span<float> out) const override;

private:
    // Turns the taps of these rows into the drafter's keys.
    void store_keys(ops::Operations& ops, const ops::Rows& tapped, ops::RingSnapshots snapshots = {}) const;

    const Backbone& target_;
    const Config& config_;
    const Tensors& tensors_;
    const Weights& w_;
    const StepBuffers& step_;
    const DrafterConfig& sizes_;
    const DrafterTensors& heads_;
    const Capacity& capacity_;

    int max_tapped_rows_;
    ops::Row* tapped_;
    ops::RingSnapshot* tapped_snapshots_;
    int32_t* tap_of_row_;  // for each row of the step, its place among the taps or -1
    ops::FloatRows taps_, context_, projected_keys_;
    ops::Activations taps_input_, context_input_;
    std::byte* keys_;

    ops::Row *draft_rows_, *transposed_rows_;  // see ops::deepseek::Accept
    ops::FloatRows features_;                  // a row is the hidden state, then the Markov row
    ops::FloatRows logits_, markov_logits_;
    ops::Activations head_input_, markov_input_, confidence_input_;

    int prefill_taps_ = 0, prefill_snapshots_ = 0;
    std::vector<ops::Row> deferred_;  // rows whose taps wait for their keys
};

}  // namespace tandem::models::deepseek4
