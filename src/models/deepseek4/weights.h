// The model's weights in a back end's memory.
#pragma once

#include <vector>

#include "models/deepseek4/tensors.h"
#include "ops/arena.h"
#include "ops/backend.h"
#include "ops/deepseek/operations.h"

namespace tandem::models {

using ops::Matrix;

struct CompressorWeights {
    Matrix kv, gate;
    const float* position_bias{};
    const float* norm{};
};

struct MlpWeights {
    Matrix gate, up, down;
};

// What a layer does not have is empty.
struct LayerWeights {
    ops::deepseek::MixWeights attention_mix{}, ffn_mix{};
    const uint64_t* frequencies{};
    Matrix q_a, q_b, kv, output_a, output_b;
    const float* q_norm{};
    const float* kv_norm{};
    const float* sinks{};
    CompressorWeights compressor, index_compressor;
    Matrix index_q_b, index_proj;
    Matrix router;
    const float* router_bias{};
    const int32_t* route_table{};
    MlpWeights experts, shared;
};

struct DrafterWeights {
    Matrix projection, embedding, output;
    const float* context_norm{};
    ops::deepseek::MixWeights output_mix{};
    Matrix markov_table, markov_output, confidence;
    float confidence_bias = 0;
};

struct Weights {
    Matrix embedding, output;
    ops::deepseek::MixWeights output_mix{};
    std::vector<LayerWeights> layers;
    DrafterWeights drafter;
};

// Gives every weight its place in an arena, reading none. `load` then fills those places. Without experts, their
// matrices have shapes and no data.
class WeightLayout {
public:
    WeightLayout(const Config& config, const Tensors& tensors, ops::Backend& backend, ops::Arena& arena,
                 bool with_experts);

    [[nodiscard]] const Weights& weights() const { return weights_; }
    void load(const device::Progress& progress) const;

private:
    struct SmallLoad {
        TensorRef tensor;
        void* to;
    };
    struct CodebooksLoad {
        TensorRef tensor;
        quant::Codebooks* to;
    };
    struct FrequencyLoad {
        std::vector<uint64_t> values;
        uint64_t* to;
    };

    Matrix matrix(TensorRef tensor, const char* role, ops::Use use = ops::Use::Product);
    template <class T = float>
    const T* small(TensorRef tensor);
    const uint64_t* frequencies(std::vector<uint64_t> values);
    ops::deepseek::MixWeights mix(const MixTensors& tensors);
    DrafterWeights drafter(const DrafterTensors& tensors);
    LayerWeights layer(const LayerTensors& tensors);

    ops::Backend& backend_;
    ops::Arena& arena_;
    bool with_experts_;
    int routes_;
    std::vector<ops::WeightLoad> matrices_;
    std::vector<SmallLoad> small_;
    std::vector<CodebooksLoad> codebooks_;
    std::vector<FrequencyLoad> frequencies_;
    Weights weights_;
};

}  // namespace tandem::models
