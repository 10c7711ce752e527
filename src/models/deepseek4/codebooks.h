// The codebook tables of the mixed ROCmFPX types. Each is a byte array in the metadata, or a file beside the model.
#pragma once

#include "formats/gguf/container.h"

namespace tandem::models::deepseek4 {

// Gives each mixed tensor its codebooks, unless it has them.
// Refuses a table that is missing, malformed or for another model: fixed levels would give plausible, wrong numbers.
void attach_codebooks(gguf::Container& model);

// The reverse: puts the tensors' codebooks into the metadata.
void embed_codebooks(gguf::Container& model);

}  // namespace tandem::models::deepseek4
