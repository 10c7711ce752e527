// The forward pass. Decode, several sequences and prefill differ only in their rows.
#pragma once

#include "model/state_layout.h"
#include "model/workspace.h"

namespace tandem::model {

struct Forward {
    const Config& config;
    const Weights& weights;
    const StateLayout& state;
    const Workspace& work;
    backend::Operations& ops;
    backend::Rows rows;
    bool approximate = false;  // lets the layers' dense products round otherwise than decode
    bool selects = true;       // false attends to every compressed row, which departs from the model

    // From the rows' tokens to the input of the output head.
    void run_layers() const;
    // Logits and a drawn token for `count` of the rows, at most `max_decode_rows`.
    void run_head(int first_row, int count) const;

private:
    void multiply(backend::Multiply op) const;
    void mix(const backend::SublayerOutput& finished, const backend::MixWeights& next,
             const backend::Operand& input) const;
    [[nodiscard]] backend::SublayerOutput attention(size_t layer) const;
    [[nodiscard]] backend::SublayerOutput mixture_of_experts(size_t layer) const;
};

}  // namespace tandem::model
