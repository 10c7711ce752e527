#include "experts/link_planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tandem::experts {
namespace {

// Fetching must save this share of a layer's time, because a smaller gain is within the error of the rates.
constexpr double min_gain = 0.05;

// The share of prefetched experts that a route then names, and what prefetching adds to main's part of a layer. Both
// were measured with V4's shape on an H200.
constexpr double prefetch_hit_share = 0.75, prefetch_seconds = 15e-6;
// A prefetch may take this share of a layer's mean time. Layers vary, and the shorter ones wait for it.
constexpr double most_of_a_layer = 0.85;

// Main's time for a layer's other matrices.
double dense_seconds(const Workload& workload, int layer, const Rates& rates, int rows) {
    const auto bytes = double(workload.layers[layer].expert_bytes());
    return std::max(rates.main.read * double(workload.dense_bytes),
                    rates.main.multiply * bytes * rows * workload.dense_work);
}

// Main's time for the layer's experts, if it had them all and the routes were spread evenly.
double hot_seconds(const Workload& workload, int layer, const Rates& rates, int rows) {
    const ExpertLayer& of_layer = workload.layers[layer];
    const double routes = rows * workload.routes;
    return rates.main.seconds(of_layer.experts() * -std::expm1(-routes / of_layer.experts()), routes,
                              of_layer.expert_bytes());
}

}  // namespace

std::optional<ops::FetchQuota> plan_fetches(const Workload& workload, int layer, const Rates& rates, int rows, int cold,
                                            int slots) {
    if (rates.fetching.main <= 0) return std::nullopt;
    const int routes = rows * workload.routes;
    const auto bytes = double(workload.layers[layer].expert_bytes());
    const auto seconds = [&](int lacking, int fetched) {
        const double on_main = (routes - lacking + fetched) * rates.main.read + fetched * rates.fetching.main;
        const double on_peer = (lacking - fetched) * (fetched > 0 ? rates.fetching.peer : rates.peer.read);
        return std::max(rates.main.seconds(1, rows, workload.shared_bytes) + on_main * bytes,
                        fetched < lacking ? exchange_seconds + on_peer * bytes : 0);
    };
    ops::FetchQuota quota;
    for (int lacking = 1; lacking <= routes; ++lacking) {
        double best = (1 - min_gain) * seconds(lacking, 0);
        for (int fetched = 1; fetched <= std::min(lacking, slots); ++fetched) {
            if (seconds(lacking, fetched) >= best) continue;
            best = seconds(lacking, fetched);
            quota.by_lacking[lacking] = uint8_t(fetched);
        }
    }
    // Cold experts get at most their share of the routes.
    const int often_lacking = std::min(divide_up(routes * cold, workload.layers[layer].experts()) + 1, routes);
    if (cold == 0 || std::ranges::max(std::span(quota.by_lacking, often_lacking + 1)) == 0) return std::nullopt;
    return quota;
}

bool is_worth_prefetching(const Workload& workload, int layer, const Rates& rates, int rows, int cold) {
    if (rates.fetching.main <= 0) return false;
    const auto bytes = double(workload.layers[layer].expert_bytes());
    const double on_link = rates.fetching.main * bytes, on_peer = rates.peer.read * bytes;
    // Cold experts get about half of their share of the routes.
    const double lacking = cold * -std::expm1(-0.5 * rows * workload.routes / workload.layers[layer].experts());
    const double layer_seconds = dense_seconds(workload, layer, rates, rows) + exchange_seconds + lacking * on_peer;
    const double lost_by_peer = on_link * (1 - rates.peer.read / rates.fetching.peer);
    return lacking >= 1 && on_link <= most_of_a_layer * layer_seconds &&
           prefetch_seconds + lost_by_peer < prefetch_hit_share * on_peer;
}

std::vector<int> experts_to_stream(const Workload& workload, int layer, const Rates& rates, int rows, int batches,
                                   std::span<const double> shares, std::vector<int> cold) {
    if (rates.link <= 0) return {};
    std::sort(cold.begin(), cold.end(),
              [&](int a, int b) { return std::pair(shares[b], a) < std::pair(shares[a], b); });

    // The link works all through a layer, the peer only once main has the routes. So the peer starts that much later.
    const uint64_t bytes = workload.layers[layer].expert_bytes();
    const double main_seconds = dense_seconds(workload, layer, rates, rows) + hot_seconds(workload, layer, rates, rows);
    const auto peer_seconds = [&](int expert) {
        const double routes = shares[expert] * rows * workload.routes;
        return rates.peer.seconds(batches * -std::expm1(-routes / batches), routes, bytes);
    };
    // The peer gets the least used experts, so its rate depends on how many it gets. A few rounds settle both.
    auto left = int(cold.size());
    for (int round = 0; round < 4 && left > 0; ++round) {
        double seconds = 0;
        for (const int expert : std::span(cold).last(left)) seconds += peer_seconds(expert);
        const double rate = left / seconds;
        const int next =
            if_faster(int(cold.size()), 1, {1 / (rates.link * double(bytes))}, {rate, main_seconds * rate}).peer;
        left = round == 0 || next == 0 ? next : (left + next) / 2;
    }
    cold.resize(cold.size() - left);
    return cold;
}

int streamed_before_routes(const Workload& workload, int layer, const Rates& rates, int rows) {
    // The estimates leave out attention, and an idle link loses more than a poorly chosen expert does.
    constexpr double margin = 2;
    const double seconds = dense_seconds(workload, layer, rates, rows) + hot_seconds(workload, layer, rates, rows);
    return int(
        std::min<double>(std::ceil(margin * seconds / (rates.link * double(workload.layers[layer].expert_bytes()))),
                         workload.layers[layer].experts()));
}

std::vector<int> experts_to_follow(const Workload& workload, int layer, const Rates& rates, int rows,
                                   std::span<const int> routes_to, double queued) {
    const uint64_t bytes = workload.layers[layer].expert_bytes();
    std::vector<int> experts;
    double on_peer = 0;
    for (int expert = 0; expert < std::ssize(routes_to); ++expert) {
        if (routes_to[expert] == 0) continue;
        experts.push_back(expert);
        on_peer += rates.peer.seconds(1, routes_to[expert], bytes);
    }
    // The link takes as long for any expert, so it relieves the peer most with those that have the most rows.
    std::ranges::stable_sort(experts, std::greater(), [&](int expert) { return routes_to[expert]; });
    double on_main = queued + hot_seconds(workload, layer, rates, rows);
    size_t count = 0;
    for (; count < experts.size() && on_main + rates.link * double(bytes) < on_peer; ++count) {
        on_main += rates.link * double(bytes);
        on_peer -= rates.peer.seconds(1, routes_to[experts[count]], bytes);
    }
    experts.resize(count);
    return experts;
}

}  // namespace tandem::experts
