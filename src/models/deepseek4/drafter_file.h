// A DSpark drafter's file, in the dialects of lucebox, llama.cpp, ds4 and Entrpi's fork of ds4. Its layers are ordinary
// ones of ratio 0, so they are appended to the target's, and are loaded, kept and placed by the same code.
#pragma once

#include <span>

#include "models/deepseek4/tensors.h"

namespace tandem::models::deepseek4 {

struct DrafterDialect {
    const char* architecture;
    const char* key_prefix;
    const char *layer_count, *block_size, *mask_token, *taps;  // whole keys
    int tap_offset;                                            // 1 where they name layers' inputs
    const char* layer_prefix;
    // In these names of tensors, "{}" stands for the last layer's number.
    const char *projection, *context_norm, *output_mix, *output_norm;
    const char *markov_table, *markov_output, *confidence, *confidence_bias;
};

std::span<const DrafterDialect> drafter_dialects();
// llama.cpp's, which is the only one for V4.1.
const DrafterDialect& mainline_drafter_dialect();

// Refuses a file that is no drafter, or whose sizes are not the target's.
void add_drafter(const gguf::Container& file, Config& config, Tensors& tensors);

}  // namespace tandem::models::deepseek4
