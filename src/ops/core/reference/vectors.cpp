#include "ops/core/reference/vectors.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numbers>
#include <numeric>
#include <thread>

namespace tandem::ops::reference {

// Partial sums keep the error of a long row small, and let the loop vectorise.
float dot(View a, View b) {
    constexpr size_t lanes = 32;
    std::array<float, lanes> sums{};
    size_t i = 0;
    for (; i + lanes <= a.size(); i += lanes) {
#pragma GCC unroll 32
        for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
    }
    float total = std::accumulate(sums.begin(), sums.end(), 0.0F);
    for (; i < a.size(); ++i) total += a[i] * b[i];
    return total;
}

void add_scaled(Span sum, float weight, View x) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * x[i];
}

void normalise(Span x, const float* weight, float epsilon) {
    const float rms = std::sqrt(dot(x, x) / float(x.size()) + epsilon);
    for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] / rms * (weight != nullptr ? weight[i] : 1.0F);
}

void softmax(Span x) {
    const float largest = *std::max_element(x.begin(), x.end());
    for (float& value : x) value = std::exp(value - largest);
    const float sum = std::accumulate(x.begin(), x.end(), 0.0F);
    for (float& value : x) value /= sum;
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

void rotate(Span x, const uint64_t* frequencies, int position) {
    for (size_t pair = 0; pair < x.size() / 2; ++pair) {
        // The product wraps at a whole revolution.
        const double revolutions = double(frequencies[pair] * uint64_t(int64_t(position))) * 0x1p-64;
        const auto cosine = float(std::cos(2 * std::numbers::pi * revolutions));
        const auto sine = float(std::sin(2 * std::numbers::pi * revolutions));
        const float a = x[2 * pair];
        const float b = x[2 * pair + 1];
        x[2 * pair] = a * cosine - b * sine;
        x[2 * pair + 1] = a * sine + b * cosine;
    }
}

std::vector<int> best_of(View scores, int count) {
    const auto rank = [&](int i) { return std::isnan(scores[i]) ? -INFINITY : scores[i]; };
    std::vector<int> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return rank(a) > rank(b); });
    order.resize(std::min(order.size(), size_t(count)));
    return order;
}

void for_each_in_parallel(int count, const std::function<void(int)>& body) {
    static const int cores = int(std::thread::hardware_concurrency());
    std::atomic<int> next = 0;
    const auto work = [&] {
        for (int i = next++; i < count; i = next++) body(i);
    };
    std::vector<std::jthread> helpers;
    for (int helper = 1; helper < std::min(cores, count); ++helper) helpers.emplace_back(work);
    work();
}

}  // namespace tandem::ops::reference
