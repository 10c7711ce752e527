#include "models/affine.h"

#include <algorithm>
#include <cmath>

#include "formats/quant/dequantise.h"

namespace tandem::models {
namespace {

using gguf::Tensor;
using gguf::TensorType;

// The mean of the weights, as a share of their root mean square.
double relative_mean(TensorType type, std::span<const std::byte> blocks) {
    std::vector<float> weights(blocks.size() / gguf::size_of(type).block_bytes * gguf::size_of(type).block_weights);
    quant::dequantise(type, blocks.data(), weights);
    double sum = 0, squares = 0;
    for (const double weight : weights) {
        sum += weight;
        squares += weight * weight;
    }
    return squares > 0 ? std::abs(sum) / std::sqrt(squares * double(weights.size())) : 0;
}

}  // namespace

void read_as_affine(gguf::Container& model) {
    for (Tensor& tensor : model.tensors)
        if (tensor.type == TensorType::ROCMFP2) tensor.type = TensorType::ROCMFP2_AFFINE;
}

bool looks_affine(const gguf::Container& model) {
    const auto tensor = std::ranges::find(model.tensors, TensorType::ROCMFP2, &Tensor::type);
    if (tensor == model.tensors.end()) return false;
    std::vector<std::byte> sample(std::min(tensor->bytes, gguf::row_bytes(tensor->type, 1 << 16)));
    tensor->read(0, sample);
    return relative_mean(TensorType::ROCMFP2, sample) > 0.25 && relative_mean(TensorType::ROCMFP2_AFFINE, sample) < 0.1;
}

}  // namespace tandem::models
