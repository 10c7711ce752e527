// The codebook tables of the mixed ROCmFPX types. Each is a byte array in the metadata, or a file beside the model.
#pragma once

#include "formats/gguf/container.h"

namespace tandem::models {

// Gives each mixed tensor its codebooks, unless it has them.
// Refuses a table that is missing, malformed or for another model: fixed levels would give plausible, wrong numbers.
void attach_codebooks(gguf::Container& model);

// The reverse: puts the tensors' codebooks into the metadata.
void embed_codebooks(gguf::Container& model);

// Makes the tensors of type 107 affine.
void read_as_affine(gguf::Container& model);

// Whether a sample of the weights of type 107 is far from a mean of zero as it is read, and near it if read as affine.
bool looks_affine(const gguf::Container& model);

}  // namespace tandem::models
