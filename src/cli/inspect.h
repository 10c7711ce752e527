// The part of `tandem inspect` that `tandem synth` shares.
#pragma once

#include "formats/gguf/container.h"

namespace tandem::cli {

// Prints a line for each tensor: its name, type, shape and bytes, separated by tabs.
void print_tensors(const gguf::Container& file);

}  // namespace tandem::cli
