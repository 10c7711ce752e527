// Which type each matrix of a synthetic model has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf/tensor_type.h"

namespace tandem::models::deepseek4 {

// The defaults are those of the common 2-bit file.
struct TypeMix {
    using Type = gguf::TensorType;

    // The experts of `count` layers, spread evenly, have another type.
    struct Exception {
        Type type = Type::F32;
        uint32_t count = 0;  // of the real model's 43 layers
    };

    Type embedding = Type::F16, output = Type::Q8_0;
    Type attention = Type::Q8_0, shared = Type::Q8_0;
    Type index_queries = Type::F16;
    Type minor = Type::F16;   // compressors, routers and the indexer's weights
    Type mixing = Type::F16;  // hyper-connections and position biases
    Type gate_and_up = Type::IQ2_XXS, down = Type::Q2_K;
    Exception other_gate_and_up{}, other_down{};
    Exception rare_gate_and_up{};  // it takes its layers from the other exception's
    // These are `attention` and `minor` unless they are set.
    std::optional<Type> query_rank{}, routers{}, index_weights{};
    uint32_t file_type = 19;  // 0 leaves the key out

    [[nodiscard]] Type gate_and_up_of(uint32_t layer) const;
    [[nodiscard]] Type down_of(uint32_t layer) const;
};

// Takes q2, q4, rocmfp2-strix, mix-strix, mxfp4, ud-iq3-xxs, ud-iq1-s, or all-TYPE for a weight type's name, in any
// case.
TypeMix type_mix(std::string_view name);

}  // namespace tandem::models::deepseek4
