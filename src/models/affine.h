// The second reading of the ROCmFPX type 107, which a file does not announce.
#pragma once

#include "formats/gguf/container.h"

namespace tandem::models {

// Makes the tensors of type 107 affine.
void read_as_affine(gguf::Container& model);

// Whether a sample of the weights of type 107 is far from a mean of zero as it is read, and near it if read as affine.
bool looks_affine(const gguf::Container& model);

}  // namespace tandem::models
