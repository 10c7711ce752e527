// Decodes weights of any type to float32.
#pragma once

#include <span>
#include <vector>

#include "formats/gguf/tensor.h"
#include "formats/quant/codebooks.h"

namespace tandem::quant {

// Returns the size of the blocks in which activations are quantised to int8 for this type, or 0 for float weights.
// Refuses a type that cannot hold weights.
int input_block(gguf::TensorType type);

// `blocks` starts at a block and holds at least out.size() weights. A mixed type needs the codebooks of their matrix.
void dequantise(gguf::TensorType type, const std::byte* blocks, std::span<float> out,
                const Codebooks* codebooks = nullptr);

std::vector<float> dequantise(const gguf::Tensor& tensor);

// Returns the codebooks of each of a tensor's matrices, or none unless its type is mixed. Refuses a mixed tensor
// without codebooks.
std::vector<Codebooks> codebooks_of(const gguf::Tensor& tensor);

}  // namespace tandem::quant
