// Seeded inputs for the operations.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/gguf/tensor.h"

namespace tandem::selftest {

using gguf::TensorType;
using Floats = std::vector<float>;

constexpr TensorType weight_types[] = {TensorType::F32,  TensorType::F16,  TensorType::BF16,   TensorType::Q8_0,
                                       TensorType::Q2_K, TensorType::Q4_K, TensorType::IQ2_XXS};

// The other types, of which the first nine have kernels of their own.
constexpr TensorType further_types[] = {
    TensorType::Q6_K,         TensorType::IQ2_S,          TensorType::IQ3_XXS, TensorType::MXFP4,
    TensorType::ROCMFP4_FAST, TensorType::ROCMFP3,        TensorType::ROCMFP2, TensorType::ROCMFP3_MIX,
    TensorType::ROCMFP2_MIX,  TensorType::Q4_0,           TensorType::Q3_K,    TensorType::Q5_K,
    TensorType::IQ1_S,        TensorType::IQ1_M,          TensorType::IQ2_XS,  TensorType::IQ3_S,
    TensorType::IQ4_NL,       TensorType::IQ4_XS,         TensorType::ROCMFP4, TensorType::ROCMFP6,
    TensorType::ROCMFP8,      TensorType::ROCMFP2_AFFINE, TensorType::Q4_1,    TensorType::Q5_0,
    TensorType::Q5_1};

// This gives the same numbers on every platform, and is cheap enough for millions under a sanitizer.
class Random {
public:
    explicit Random(uint64_t seed) : state_(seed * 0x2545f4914f6cdd1dULL) {}

    uint64_t bits();
    int below(int limit) { return int(bits() % uint64_t(limit)); }
    float uniform(float low, float high) { return low + (high - low) * float(bits() >> 40) * 0x1p-24F; }
    // The distribution is nearly normal, with unit variance.
    float normal();

    Floats normals(size_t count, float deviation = 1, float mean = 0);
    // As in trained models, about one value in 200 is 20 times larger than the rest.
    Floats activations(size_t count, float deviation = 1);

private:
    uint64_t state_;
};

// `count` matrices in the file's layout.
struct Weights {
    TensorType type;
    int inputs, outputs, count;
    std::vector<std::byte> bytes;
    std::vector<gguf::Codebooks> codebooks{};  // of each, if the type is mixed

    [[nodiscard]] const uint8_t* row(size_t index) const;
    [[nodiscard]] gguf::Tensor tensor() const;
};

// A product keeps about the size of its input. The first two quantised rows have the extreme codes and group scales.
Weights random_weights(Random& random, TensorType type, int inputs, int outputs, int count = 1);

// The width / 2 frequencies of plain RoPE with base 10000.
std::vector<uint64_t> rope_frequencies(int width);

}  // namespace tandem::selftest
