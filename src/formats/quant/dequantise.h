// Weights of any type as float32.
#pragma once

#include <span>
#include <vector>

#include "formats/gguf/tensor.h"
#include "formats/quant/codebooks.h"

namespace tandem::quant {

// The width of the blocks in which a product's input is rounded to int8, or 0 for float weights. Refuses a type that
// cannot hold weights.
int input_block(gguf::TensorType type);

// `blocks` starts at a block and holds at least out.size() weights. A mixed type needs the codebooks of their matrix.
void dequantise(gguf::TensorType type, const std::byte* blocks, std::span<float> out,
                const Codebooks* codebooks = nullptr);

std::vector<float> dequantise(const gguf::Tensor& tensor);

// Of each of a tensor's matrices; none unless its type is mixed. Refuses a mixed tensor without codebooks.
std::vector<Codebooks> codebooks_of(const gguf::Tensor& tensor);

}  // namespace tandem::quant
