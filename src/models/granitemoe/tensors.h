// The tensors of a granitemoe file, by their role.
#pragma once

#include <vector>

#include "models/finder.h"
#include "models/granitemoe/config.h"

namespace tandem::models::granitemoe {

struct LayerTensors {
    VectorRef attention_norm;
    MatrixRef q, k, v, output;
    VectorRef ffn_norm;
    MatrixRef router;
    MlpTensors experts;
};

struct Tensors {
    WeightList list;
    ArrayRef<uint64_t> frequencies;
    MatrixRef embedding;
    std::vector<LayerTensors> layers;
    VectorRef output_norm;  // already divided by Config::logit_divisor
    MatrixRef output;       // the embedding again, unless the file has a head of its own
};

// Refuses a tensor that is missing or has the wrong shape or type, and one that the forward pass would ignore.
Tensors find_tensors(const gguf::Container& file, const Config& config);

}  // namespace tandem::models::granitemoe
