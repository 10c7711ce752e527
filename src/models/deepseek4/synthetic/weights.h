// The tensors of a synthetic model. Their spreads keep activations well conditioned through 43 layers, and let every
// mechanism of the forward pass move the logits, so that a bug in any of them shows.
#pragma once

#include <vector>

#include "formats/gguf/tensor.h"
#include "models/deepseek4/synthetic/shape.h"

namespace tandem::models::synthetic {

// Special tokens get the logit 0, so greedy decoding never ends early or enters a tool call.
std::vector<gguf::Tensor> make_weights(const Shape& shape, const std::vector<bool>& special_tokens);

}  // namespace tandem::models::synthetic
