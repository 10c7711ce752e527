#include "experts/division.h"

#include <algorithm>
#include <numeric>

namespace tandem::experts {
namespace {

struct ColdExpert {
    int layer, id;
    double share;  // of its layer's routes
};

// Among equals the lower ids come first, so that every layer gets its part of an owner's room.
std::vector<ColdExpert> by_use(const Hotness& hotness, const HotSets& hot) {
    std::vector<ColdExpert> cold;
    for (int layer = 0; layer < std::ssize(hot); ++layer) {
        const std::vector<uint64_t>& counts = hotness.counts[layer];
        const double total = std::accumulate(counts.begin(), counts.end(), double(counts.size()));
        for (int id = 0; id < std::ssize(counts); ++id)
            if (std::ranges::count(hot[layer], id) == 0) cold.push_back({layer, id, double(counts[id] + 1) / total});
    }
    std::ranges::stable_sort(cold, {}, [](const ColdExpert& expert) { return std::pair(-expert.share, expert.id); });
    return cold;
}

}  // namespace

Division divide_cold_experts(const Hotness& hotness, const HotSets& hot, std::span<const uint64_t> expert_bytes,
                             std::vector<Bidder> bidders, int routes) {
    Division division{std::vector(bidders.size(), HotSets(hot.size())), HotSets(hot.size())};
    std::vector loads(bidders.size(), std::vector<double>(hot.size()));
    for (const ColdExpert& expert : by_use(hotness, hot)) {
        const auto can_take = [&](const Bidder& bidder) {
            return expert.layer < bidder.layers && expert_bytes[expert.layer] <= bidder.room;
        };
        double fastest = 0;
        for (const Bidder& bidder : bidders)
            if (can_take(bidder)) fastest = std::max(fastest, bidder.rate);
        const auto finish = [&](int index) {
            return (loads[index][expert.layer] + expert.share) / bidders[index].rate;
        };
        int best = -1;
        for (int index = 0; index < std::ssize(bidders); ++index)
            if (can_take(bidders[index]) && bidders[index].rate * routes >= fastest &&
                (best < 0 || finish(index) < finish(best)))
                best = index;
        (best < 0 ? division.left_over : division.shares[best])[expert.layer].push_back(expert.id);
        if (best < 0) continue;
        bidders[best].room -= expert_bytes[expert.layer];
        loads[best][expert.layer] += expert.share;
    }
    for (HotSets& share : division.shares)
        for (std::vector<int>& of_layer : share) std::ranges::sort(of_layer);
    return division;
}

}  // namespace tandem::experts
