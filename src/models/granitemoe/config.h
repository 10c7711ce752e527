// The sizes and constants of a granitemoe model, read from its file.
#pragma once

#include <limits>

#include "formats/gguf/container.h"
#include "models/architecture.h"

namespace tandem::models::granitemoe {

constexpr std::string_view architecture_name = "granitemoe";
constexpr float no_clamp = std::numeric_limits<float>::infinity();  // of the experts' SwiGLU

struct Config : Dimensions {
    int layers = 0;
    int heads = 0, kv_heads = 0, head_width = 0;
    double rope_base = 0;
    float norm_epsilon = 0;
    // These four multipliers are what sets Granite apart from a Llama with experts.
    float embedding_scale = 0;
    float attention_scale = 0;  // in place of 1 / sqrt(head_width)
    float residual_scale = 0;   // of each sublayer's output
    float logit_divisor = 0;
};

// Refuses sizes that are absurd, or that the operations are not built for.
Config read_config(const gguf::Container& file);

}  // namespace tandem::models::granitemoe
