// The part of `tandem inspect` that `tandem synth` shares.
#pragma once

#include "formats/gguf/container.h"

namespace tandem::cli {

// A line for each tensor: name, type, shape and bytes, apart by tabs.
void print_tensors(const gguf::Container& file);

}  // namespace tandem::cli
