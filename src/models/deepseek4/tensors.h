// The tensors of a deepseek4 file, by their role. Those that a layer does not have are empty.
#pragma once

#include <vector>

#include "models/deepseek4/config.h"
#include "models/finder.h"

namespace tandem::models::deepseek4 {

// A hyper-connection, and the norm of the sublayer's input.
struct MixTensors {
    VectorRef fn, base, scale, norm;
};

struct CompressorTensors {
    MatrixRef kv, gate;
    VectorRef ape, norm;
};

struct LayerTensors {
    MixTensors attention_mix, ffn_mix;
    MatrixRef q_a, q_b, kv, output_a, output_b;
    VectorRef q_a_norm, kv_norm, sinks;
    CompressorTensors compressor, index_compressor;
    MatrixRef index_q_b, index_proj;
    MatrixRef router;
    VectorRef router_bias;
    ArrayRef<int32_t> route_table;
    MlpTensors experts, shared;
};

// All of a drafter but its layers. The embedding and the output are the target's unless it has its own.
struct DrafterTensors {
    MatrixRef projection, embedding, output;
    VectorRef context_norm;
    MixTensors output_mix;
    MatrixRef markov_table, markov_output, confidence;
    float confidence_bias = 0;
};

struct Tensors {
    WeightList list;
    ArrayRef<uint64_t> plain_frequencies, yarn_frequencies;
    MatrixRef embedding, output;
    MixTensors output_mix;
    std::vector<LayerTensors> layers;
    DrafterTensors drafter;
};

// Looks for today's name, then for the one in files from an early branch of llama.cpp. Returns null if both are absent.
const gguf::Tensor* find_tensor(const gguf::Container& file, std::string_view name);

// Finds every tensor that the configuration calls for. Refuses one that is missing or has the wrong shape or type, and
// a routing table that names an expert out of range. With fewer `routes` than the model's, a token takes the first
// entries of its row in such a table.
Tensors find_tensors(const gguf::Container& file, const Config& config, std::optional<int> routes = {});

// A drafter's file has these parts too. For V4.1, a layer leaves out its compressor and indexer, and the output has
// only a norm.
LayerTensors find_layer(const Finder& find, const Config& config, int layer, int routes);
MixTensors find_output_mix(const Finder& find, std::string_view prefix, std::string_view norm, const Config& config);

}  // namespace tandem::models::deepseek4
