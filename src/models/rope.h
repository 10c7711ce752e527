// RoPE frequencies, in the unit of ops::Rotation: 2^-64 revolutions for each position.
#pragma once

#include <cstdint>
#include <vector>

namespace tandem::models {

struct Yarn {
    double factor = 1;
    double context = 0;  // the length that the model was first trained for
    double beta_fast = 0, beta_slow = 0;
};

// One for each pair of the `width` rotated values.
std::vector<uint64_t> rope_frequencies(int width, double base);
// YaRN applies at every position, however short the context.
std::vector<uint64_t> yarn_frequencies(int width, double base, const Yarn& yarn);

}  // namespace tandem::models
