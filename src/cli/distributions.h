// Keeps one run's predictions in a temporary file, so that another can be compared with them after it is unloaded.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <vector>

namespace tandem::cli {

// A logit is kept as its distance below the largest, in 16 bits over 32 nats. Both sides of a comparison are rounded
// alike, which gives equal logits a divergence of exactly 0, and others an error of about 2e-8.
class Distributions {
public:
    // Refuses at once if the temporary folder has no room.
    Distributions(int vocabulary, uint64_t positions);

    void append(std::span<const float> logits);

    struct Difference {
        double divergence;  // Kullback-Leibler, in nats, weighted by the kept distribution
        bool same_best;
    };
    // Each call compares with the next stored position, starting from the first.
    [[nodiscard]] Difference compare_next(std::span<const float> logits);

private:
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
    bool reading_ = false;
    std::vector<uint16_t> kept_, given_;
    std::vector<double> weights_;  // the unnormalised probability of each level
};

}  // namespace tandem::cli
