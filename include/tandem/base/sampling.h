// How the next token is chosen from the logits.
#pragma once

#include <cstdint>

#include "tandem/base/export.h"

namespace tandem {

// A sampled token depends only on the logits, the seed and the position, never on earlier random numbers. So batching
// and speculation cannot change it. Penalties apply first, then the temperature, top-k, top-p and min-p.
struct Sampling {
    uint64_t seed = 0;
    float temperature = 1;  // 0 takes the most likely token
    int top_k = 0;          // 0 is off
    float top_p = 1;
    float min_p = 0;
    // The penalties count the generated tokens, not the prompt's.
    float repeat_penalty = 1;
    float presence_penalty = 0;
    float frequency_penalty = 0;
};

// Throws InputError for a value out of range.
TANDEM_API void check(const Sampling& sampling);

}  // namespace tandem
