// The tensors of a deepseek4 file, by their role.
#pragma once

#include <vector>

#include "formats/gguf/container.h"
#include "models/deepseek4/config.h"

namespace tandem::models {

// Pointers into the container. Those that a layer does not have are null.
using TensorRef = const gguf::Tensor*;

struct MixTensors {
    TensorRef fn{}, base{}, scale{};
    TensorRef norm{};  // of the sublayer's input
};

struct CompressorTensors {
    TensorRef kv{}, gate{}, ape{}, norm{};
};

struct MlpTensors {
    TensorRef gate{}, up{}, down{};
};

struct LayerTensors {
    MixTensors attention_mix, ffn_mix;
    TensorRef q_a{}, q_a_norm{}, q_b{}, kv{}, kv_norm{}, sinks{}, output_a{}, output_b{};
    CompressorTensors compressor, index_compressor;
    TensorRef index_q_b{}, index_proj{};
    TensorRef router{}, router_bias{}, route_table{};
    MlpTensors experts, shared;
};

// All but its layers. Without an embedding and an output of its own, it uses the target's.
struct DrafterTensors {
    TensorRef projection{}, context_norm{}, embedding{}, output{};
    MixTensors output_mix;
    TensorRef markov_table{}, markov_output{}, confidence{}, confidence_bias{};
};

struct Tensors {
    TensorRef embedding{}, output{};
    MixTensors output_mix;
    std::vector<LayerTensors> layers;
    DrafterTensors drafter;
};

// By today's name, or by the one that it has in files from a llama.cpp branch that predates those. Null if absent.
TensorRef find_tensor(const gguf::Container& file, std::string_view name);

// Finds every tensor that the configuration calls for. Refuses one that is missing or has the wrong shape or type, and
// a routing table that names an expert out of range.
Tensors find_tensors(const gguf::Container& file, const Config& config);

}  // namespace tandem::models
