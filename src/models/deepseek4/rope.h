// The RoPE frequencies of a layer, in 2^-64 turns a position.
#pragma once

#include <cstdint>
#include <vector>

#include "models/deepseek4/config.h"

namespace tandem::models {

// For layers without compressed rows.
std::vector<uint64_t> plain_frequencies(const RopeConfig& rope);

// For the others. YaRN applies at every position, however short the context.
std::vector<uint64_t> yarn_frequencies(const RopeConfig& rope);

}  // namespace tandem::models
