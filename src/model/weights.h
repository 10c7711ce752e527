// The model's weights in a back end's memory.
#pragma once

#include <vector>

#include "backend/arena.h"
#include "backend/backend.h"
#include "model/tensors.h"

namespace tandem::model {

using backend::Matrix;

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
    backend::MixWeights attention_mix{}, ffn_mix{};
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
    backend::MixWeights output_mix{};
    Matrix markov_table, markov_output, confidence;
    float confidence_bias = 0;
};

struct Weights {
    Matrix embedding, output;
    backend::MixWeights output_mix{};
    std::vector<LayerWeights> layers;
    DrafterWeights drafter;
};

// Gives every weight its place in an arena, reading none. `load` then fills those places. Without experts, their
// matrices have shapes and no data.
class WeightLayout {
public:
    WeightLayout(const Config& config, const Tensors& tensors, backend::Backend& backend, backend::Arena& arena,
                 bool with_experts);

    [[nodiscard]] const Weights& weights() const { return weights_; }
    void load(const backend::Progress& progress) const;

private:
    struct SmallLoad {
        TensorRef tensor;
        void* to;
    };
    struct BooksLoad {
        TensorRef tensor;
        quant::Books* to;
    };
    struct FrequencyLoad {
        std::vector<uint64_t> values;
        uint64_t* to;
    };

    Matrix matrix(TensorRef tensor, const char* role, backend::Use use = backend::Use::Product);
    template <class T = float>
    const T* small(TensorRef tensor);
    const uint64_t* frequencies(std::vector<uint64_t> values);
    backend::MixWeights mix(const MixTensors& tensors);
    DrafterWeights drafter(const DrafterTensors& tensors);
    LayerWeights layer(const LayerTensors& tensors);

    backend::Backend& backend_;
    backend::Arena& arena_;
    bool with_experts_;
    int routes_;
    std::vector<backend::WeightLoad> matrices_;
    std::vector<SmallLoad> small_;
    std::vector<BooksLoad> books_;
    std::vector<FrequencyLoad> frequencies_;
    Weights weights_;
};

}  // namespace tandem::model
