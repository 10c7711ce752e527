#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tandem::models {
namespace {

constexpr double revolution = 2 * std::numbers::pi;

// The angle is rounded to a float first, so that the last bit of a C library's pow cannot reach the logits.
uint64_t to_fixed_point(double radians) {
    const double revolutions = double(float(radians)) / revolution;
    return uint64_t(std::ldexp(revolutions - std::floor(revolutions), 64));
}

}  // namespace

std::vector<uint64_t> rope_frequencies(int width, double base) {
    const int pairs = width / 2;
    std::vector<uint64_t> frequencies(pairs);
    for (int i = 0; i < pairs; ++i) frequencies[i] = to_fixed_point(std::pow(base, -double(i) / pairs));
    return frequencies;
}

std::vector<uint64_t> yarn_frequencies(int width, double base, const Yarn& yarn) {
    const int pairs = width / 2;
    const auto pair_that_revolves = [&](double times) {
        return pairs * std::log(yarn.context / (revolution * times)) / std::log(base);
    };
    const double low = std::max(0.0, std::floor(pair_that_revolves(yarn.beta_fast)));
    const double high = std::min(width - 1.0, std::ceil(pair_that_revolves(yarn.beta_slow)));
    std::vector<uint64_t> frequencies(pairs);
    for (int i = 0; i < pairs; ++i) {
        const double ramp = std::clamp((i - low) / std::max(high - low, 1e-3), 0.0, 1.0);
        const double stretch = yarn.factor == 1 ? 1 : 1 - ramp + ramp / yarn.factor;
        frequencies[i] = to_fixed_point(std::pow(base, -double(i) / pairs) * stretch);
    }
    return frequencies;
}

}  // namespace tandem::models
