// The forward pass. Decode, several sequences and prefill differ only in their rows.
#pragma once

#include "experts/two_owners.h"
#include "kv/state_layout.h"
#include "models/deepseek4/workspace.h"
#include "ops/deepseek/operations.h"

namespace tandem::models {

struct Forward {
    const Config& config;
    const Weights& weights;
    const StateLayout& state;
    ops::Operations& ops;
    experts::TwoOwners* owners;  // null where the device has every expert
    Workspace work;              // both of one batch
    ops::Rows rows{};
    bool approximate = false;  // lets the layers' dense products round otherwise than decode
    bool selects = true;       // false attends to every compressed row, which departs from the model
    bool taps_all = true;      // false taps only the rows that `tap_of_row` names

    // From the rows' tokens to the input of the first layer.
    void embed(size_t first_layer = 0) const;
    // From there to the input of the next layer, or of the output head.
    void run_layer(size_t layer) const;
    // Logits and a drawn token for each row, of at most `max_decode_rows`.
    void run_head() const;

    // In drafting.cpp. Gives the drafter its keys for the tapped rows.
    void extend_drafter(const ops::Rows& tapped) const;
    // After `run_head` of one run: drafts the block that follows the rows that are kept.
    void draft() const;

private:
    void multiply(ops::Multiply op, ops::Dependency after = {}) const;
    [[nodiscard]] bool in_drafter(size_t layer) const { return layer >= config.target_layers(); }
    [[nodiscard]] ops::deepseek::MixStreams mix(const ops::SublayerOutput& finished,
                                                const ops::deepseek::MixWeights& next,
                                                const ops::Activations& input) const;
    [[nodiscard]] ops::SublayerOutput attention(size_t layer) const;
    [[nodiscard]] ops::SublayerOutput mixture_of_experts(size_t layer) const;
};

}  // namespace tandem::models
