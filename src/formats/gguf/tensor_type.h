// The tensor types that Tandem reads, by their ids in the file.
#pragma once

#include <cstdint>

namespace tandem::gguf {

enum class TensorType : uint32_t {
    F32 = 0,
    F16 = 1,
    Q4_0 = 2,
    Q4_1 = 3,
    Q5_0 = 6,
    Q5_1 = 7,
    Q8_0 = 8,
    Q2_K = 10,
    Q3_K = 11,
    Q4_K = 12,
    Q5_K = 13,
    Q6_K = 14,
    IQ2_XXS = 16,
    IQ2_XS = 17,
    IQ3_XXS = 18,
    IQ1_S = 19,
    IQ4_NL = 20,
    IQ3_S = 21,
    IQ2_S = 22,
    IQ4_XS = 23,
    I8 = 24,
    I32 = 26,
    IQ1_M = 29,
    BF16 = 30,
    MXFP4 = 39,
    MXFP8 = 43,
    ROCMFP4 = 100,
    ROCMFP4_FAST = 101,
    ROCMFP6 = 102,
    ROCMFP8 = 103,
    ROCMFP3 = 104,
    ROCMFP3_MIX = 105,
    ROCMFP2_MIX = 106,
    ROCMFP2 = 107,
    // Id 107 has a second, affine interpretation. Files do not say which one they hold, so this id exists only in
    // memory.
    ROCMFP2_AFFINE = 0x10000 + 107,
};

constexpr TensorType as_in_a_file(TensorType type) {
    return type == TensorType::ROCMFP2_AFFINE ? TensorType::ROCMFP2 : type;
}

struct TypeSize {
    const char* name;  // null for an id that Tandem does not read
    int block_weights;
    int block_bytes;
};

constexpr TypeSize size_of(TensorType type) {
    switch (type) {
        case TensorType::F32: return {"F32", 1, 4};
        case TensorType::F16: return {"F16", 1, 2};
        case TensorType::BF16: return {"BF16", 1, 2};
        case TensorType::I8: return {"I8", 1, 1};
        case TensorType::I32: return {"I32", 1, 4};
        case TensorType::Q4_0: return {"Q4_0", 32, 18};
        case TensorType::Q4_1: return {"Q4_1", 32, 20};
        case TensorType::Q5_0: return {"Q5_0", 32, 22};
        case TensorType::Q5_1: return {"Q5_1", 32, 24};
        case TensorType::Q8_0: return {"Q8_0", 32, 34};
        case TensorType::Q2_K: return {"Q2_K", 256, 84};
        case TensorType::Q3_K: return {"Q3_K", 256, 110};
        case TensorType::Q4_K: return {"Q4_K", 256, 144};
        case TensorType::Q5_K: return {"Q5_K", 256, 176};
        case TensorType::Q6_K: return {"Q6_K", 256, 210};
        case TensorType::IQ1_S: return {"IQ1_S", 256, 50};
        case TensorType::IQ1_M: return {"IQ1_M", 256, 56};
        case TensorType::IQ2_XXS: return {"IQ2_XXS", 256, 66};
        case TensorType::IQ2_XS: return {"IQ2_XS", 256, 74};
        case TensorType::IQ2_S: return {"IQ2_S", 256, 82};
        case TensorType::IQ3_XXS: return {"IQ3_XXS", 256, 98};
        case TensorType::IQ3_S: return {"IQ3_S", 256, 110};
        case TensorType::IQ4_NL: return {"IQ4_NL", 32, 18};
        case TensorType::IQ4_XS: return {"IQ4_XS", 256, 136};
        case TensorType::MXFP4: return {"MXFP4", 32, 17};
        case TensorType::MXFP8: return {"MXFP8", 32, 33};
        case TensorType::ROCMFP4: return {"Q4_0_ROCMFP4", 32, 18};
        case TensorType::ROCMFP4_FAST: return {"Q4_0_ROCMFP4_FAST", 32, 17};
        case TensorType::ROCMFP6: return {"Q6_0_ROCMFPX", 32, 26};
        case TensorType::ROCMFP8: return {"Q8_0_ROCMFPX", 32, 33};
        case TensorType::ROCMFP3: return {"Q3_0_ROCMFPX", 32, 14};
        case TensorType::ROCMFP3_MIX: return {"Q3_1_ROCMFP3_MIX", 32, 14};
        case TensorType::ROCMFP2_MIX: return {"Q2_1_ROCMFP2_MIX", 32, 10};
        case TensorType::ROCMFP2: return {"Q2_0_ROCMFP2", 32, 10};
        case TensorType::ROCMFP2_AFFINE: return {"Q2_0_ROCMFP2_AFFINE", 32, 10};
    }
    return {nullptr, 0, 0};
}

// The others serve only tables that are looked up: routes by token, and Engram's rows.
constexpr bool holds_weights(TensorType type) {
    return type != TensorType::I8 && type != TensorType::I32 && type != TensorType::MXFP8;
}

// Returns the number of levels in each of the two codebooks of a mixed type's matrix, or 0 for another type.
constexpr int codebook_levels(TensorType type) {
    return type == TensorType::ROCMFP3_MIX ? 8 : type == TensorType::ROCMFP2_MIX ? 4 : 0;
}

constexpr uint64_t row_bytes(TensorType type, uint64_t weights) {
    return weights / size_of(type).block_weights * size_of(type).block_bytes;
}

}  // namespace tandem::gguf
