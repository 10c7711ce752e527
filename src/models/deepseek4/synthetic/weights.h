// The tensors of a synthetic model. Their spreads keep activations well conditioned through 43 layers, and let every
// mechanism of the forward pass move the logits, so that a bug in any of them shows.
#pragma once

#include "models/deepseek4/synthetic/shape.h"

namespace tandem::models::deepseek4 {

gguf::Container make_synthetic_model(const SyntheticOptions& options);

}  // namespace tandem::models::deepseek4
