// How often each expert was chosen lately: counts that decay exponentially with every token.
#pragma once

#include <optional>

#include "experts/hotness.h"

namespace tandem::experts {

struct Swap {
    int layer;
    int in, out;  // the expert that becomes hot, and the one that it evicts
    float gain;   // the difference of their decayed counts
};

class Ranking {
public:
    static constexpr int half_life = 2048;  // in tokens

    // The prior counts as one half-life of tokens, so that a request soon outweighs it.
    Ranking(const Hotness& prior, int routes_per_row);

    // Counts the routes of consecutive rows, without those that have no_expert.
    void add(int layer, std::span<const int32_t> routes);

    [[nodiscard]] float count(int layer, int expert) const { return counts_[layer][expert]; }
    // The counts, rounded. A ranking that starts from them goes on much as this one would.
    [[nodiscard]] Hotness as_hotness() const;
    // The chance that a route goes to each expert. It is never 0.
    [[nodiscard]] std::vector<double> shares(int layer) const;
    // Whether one expert is chosen more often than another by more than chance explains.
    [[nodiscard]] bool leads(int layer, int expert, int other) const;
    // The best cold expert for the worst hot one, if it leads. `places` is null for cold.
    [[nodiscard]] std::optional<Swap> best_swap(int layer, std::span<const std::byte* const> places) const;

private:
    int routes_per_row_;
    std::vector<std::vector<float>> counts_;
};

}  // namespace tandem::experts
