// Weights of any type as float32.
#pragma once

#include <span>
#include <vector>

#include "gguf/tensor.h"

namespace tandem::quant {

// `blocks` starts at a block and holds at least out.size() weights.
void dequantise(gguf::TensorType type, const std::byte* blocks, std::span<float> out);

std::vector<float> dequantise(const gguf::Tensor& tensor);

}  // namespace tandem::quant
