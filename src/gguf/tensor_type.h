// The tensor types that Tandem reads, by their ids in the file.
#pragma once

#include <cstdint>

namespace tandem::gguf {

enum class TensorType : uint32_t {
    F32 = 0,
    F16 = 1,
    Q8_0 = 8,
    Q2_K = 10,
    Q4_K = 12,
    IQ2_XXS = 16,
    I32 = 26,
    BF16 = 30
};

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
        case TensorType::I32: return {"I32", 1, 4};
        case TensorType::Q8_0: return {"Q8_0", 32, 34};
        case TensorType::Q2_K: return {"Q2_K", 256, 84};
        case TensorType::Q4_K: return {"Q4_K", 256, 144};
        case TensorType::IQ2_XXS: return {"IQ2_XXS", 256, 66};
    }
    return {nullptr, 0, 0};
}

constexpr uint64_t row_bytes(TensorType type, uint64_t weights) {
    return weights / size_of(type).block_weights * size_of(type).block_bytes;
}

}  // namespace tandem::gguf
