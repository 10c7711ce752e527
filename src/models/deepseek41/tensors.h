// The tensors of a deepseek41 file, by their role. Those that a layer does not have are empty.
#pragma once

#include "models/deepseek4/tensors.h"
#include "models/deepseek41/config.h"

namespace tandem::models::deepseek41 {

// What a layer has beyond deepseek4::LayerTensors, in which a source's compressor and index queries are.
struct ExtraTensors {
    MatrixRef index_key;
    VectorRef index_key_norm;
    MatrixRef engram_kv;
    VectorRef engram_gate;
};

struct Tensors : deepseek4::Tensors {
    std::vector<ExtraTensors> extras;  // of the target's layers
    // Of each Engram layer; all may be the same. They stay on disk, and so are not in the list of weights.
    std::vector<const gguf::Tensor*> tables;
};

// Refuses a tensor that is missing or has the wrong shape or type, and a table that lacks rows which the hash names.
Tensors find_tensors(const gguf::Container& file, const Config& config);

}  // namespace tandem::models::deepseek41
