#include "experts/hot_sets.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

namespace tandem::experts {
namespace {

// Gives each expert's share of its layer's routes, as [layer][expert].
std::vector<std::vector<double>> shares_of(const Hotness& hotness) {
    std::vector<std::vector<double>> shares;
    for (const std::vector<uint64_t>& row : hotness.counts) {
        const double total = std::accumulate(row.begin(), row.end(), 0.0);
        std::vector<double>& own = shares.emplace_back();
        for (const uint64_t count : row) own.push_back(total > 0 ? double(count) / total : 1.0 / double(row.size()));
    }
    return shares;
}

double sum_at(const std::vector<double>& shares, const std::vector<int>& experts) {
    double sum = 0;
    for (const int expert : experts) sum += shares[expert];
    return sum;
}

using Merit = std::optional<std::pair<double, double>>;  // compared in order; empty if the expert gains nothing

// merit(layer, its set so far, expert) rates each layer's next expert. Ties go to the lower layer.
template <class MeritOf>
HotSets grow(HotSets hot, const Hotness& hotness, std::span<const uint64_t> expert_bytes, uint64_t budget,
             const MeritOf& merit_of) {
    const auto layers = int(hotness.counts.size());
    hot.resize(layers);
    std::vector<std::vector<int>> waiting(layers);  // the best last
    std::vector<Merit> merits(layers);
    const auto rate = [&](int layer) {
        merits[layer] = waiting[layer].empty() ? Merit() : merit_of(layer, hot[layer], waiting[layer].back());
    };
    for (int layer = 0; layer < layers; ++layer) {
        waiting[layer] = hotness.ranked(layer);
        for (const int expert : hot[layer]) std::erase(waiting[layer], expert);
        std::ranges::reverse(waiting[layer]);
        rate(layer);
    }
    for (uint64_t used = bytes_of(hot, expert_bytes);;) {
        const auto best = int(std::ranges::max_element(merits) - merits.begin());
        if (!merits[best]) return hot;
        if (used + expert_bytes[best] > budget) {
            merits[best].reset();
            continue;
        }
        used += expert_bytes[best];
        hot[best].push_back(waiting[best].back());
        waiting[best].pop_back();
        rate(best);
    }
}

}  // namespace

uint64_t bytes_of(const HotSets& hot, std::span<const uint64_t> expert_bytes) {
    uint64_t bytes = 0;
    for (size_t layer = 0; layer < hot.size(); ++layer) bytes += hot[layer].size() * expert_bytes[layer];
    return bytes;
}

HotSets top_of_each_layer(const Hotness& hotness, int count) {
    HotSets hot;
    for (size_t layer = 0; layer < hotness.counts.size(); ++layer) {
        hot.push_back(hotness.ranked(int(layer)));
        hot.back().resize(std::min<size_t>(count, hot.back().size()));
    }
    return hot;
}

HotSets by_hits_per_byte(const Hotness& hotness, std::span<const uint64_t> expert_bytes, uint64_t budget, HotSets hot) {
    return grow(std::move(hot), hotness, expert_bytes, budget, [&](int layer, const std::vector<int>& set, int expert) {
        return Merit({double(hotness.counts[layer][expert]) / double(expert_bytes[layer]), -double(set.size())});
    });
}

HotSets by_critical_path(const Hotness& hotness, std::span<const uint64_t> expert_bytes, uint64_t budget,
                         const PathCosts& costs) {
    const auto shares = shares_of(hotness);
    return grow({}, hotness, expert_bytes, budget, [&](int layer, const std::vector<int>& set, int expert) {
        const double routed = double(costs.routes) * double(expert_bytes[layer]);
        const auto cost = [&](double share) {
            return std::max((double(costs.shared_bytes) + routed * share) / costs.speed_ratio, routed * (1 - share));
        };
        const double share = sum_at(shares[layer], set);
        const double gain = cost(share) - cost(share + shares[layer][expert]);
        return gain > 0 ? Merit({gain / double(expert_bytes[layer]), gain}) : Merit();
    });
}

double hot_share(const Hotness& hotness, const HotSets& hot) {
    const auto shares = shares_of(hotness);
    double sum = 0;
    for (size_t layer = 0; layer < hot.size(); ++layer) sum += sum_at(shares[layer], hot[layer]);
    return sum / double(hot.size());
}

}  // namespace tandem::experts
