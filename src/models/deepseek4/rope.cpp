#include "models/deepseek4/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/deepseek/operations.h"
#include "ops/rows.h"

namespace tandem::models {
namespace {

constexpr int pairs = ops::deepseek::rotated_width / 2;
constexpr double turn = 2 * std::numbers::pi;

// Through float, so that the last bit of a C library's pow cannot reach the logits.
uint64_t in_turns(double radians) {
    const double turns = double(float(radians)) / turn;
    return uint64_t(std::ldexp(turns - std::floor(turns), 64));
}

}  // namespace

std::vector<uint64_t> plain_frequencies(const RopeConfig& rope) {
    std::vector<uint64_t> frequencies(pairs);
    for (int i = 0; i < pairs; ++i) frequencies[i] = in_turns(std::pow(rope.base, -double(i) / pairs));
    return frequencies;
}

std::vector<uint64_t> yarn_frequencies(const RopeConfig& rope) {
    const auto pair_that_turns = [&](double times) {
        return pairs * std::log(rope.yarn_context / (turn * times)) / std::log(rope.compressed_base);
    };
    const double low = std::max(0.0, std::floor(pair_that_turns(rope.beta_fast)));
    const double high = std::min(ops::deepseek::rotated_width - 1.0, std::ceil(pair_that_turns(rope.beta_slow)));
    std::vector<uint64_t> frequencies(pairs);
    for (int i = 0; i < pairs; ++i) {
        const double ramp = std::clamp((i - low) / std::max(high - low, 1e-3), 0.0, 1.0);
        const double stretch = rope.yarn_factor == 1 ? 1 : 1 - ramp + ramp / rope.yarn_factor;
        frequencies[i] = in_turns(std::pow(rope.compressed_base, -double(i) / pairs) * stretch);
    }
    return frequencies;
}

}  // namespace tandem::models
