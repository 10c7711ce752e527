// Counts durations in Prometheus' cumulative buckets.
#pragma once

#include <array>
#include <cstdint>

namespace tandem::server {

struct Histogram {
    static constexpr std::array bounds{0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0};

    std::array<uint64_t, bounds.size()> within{};
    uint64_t count = 0;
    double sum = 0;

    void add(double seconds) {
        for (size_t i = 0; i < bounds.size(); ++i) within[i] += seconds <= bounds[i];
        ++count;
        sum += seconds;
    }
};

}  // namespace tandem::server
