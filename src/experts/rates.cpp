#include "experts/rates.h"

#include <algorithm>
#include <cmath>

namespace tandem::experts {
namespace {

// The latency of a dispatch and a combine with 16 KiB each way and no work between, measured over PCIe 5.
constexpr double exchange_seconds = 10e-6;

// Fetching must save this share of a layer's time, because a smaller gain is within the error of the rates.
constexpr double min_gain = 0.05;

// An owner may run this many times slower than it was measured, and a disk at so many bytes a second, without stalling.
constexpr double slowdown = 20, slowest_disk = 50e6;

constexpr int narrow_rows = 4;
// A wide batch gives each expert this many rows. A GPU needs more experts than a CPU to be kept busy.
constexpr int wide_rows = 64, cpu_batches = 1, gpu_batches = 8;

std::vector<int32_t> experts_in(const PlaceTable& table) {
    std::vector<int32_t> held;
    for (size_t expert = 0; expert < table.present().size(); ++expert)
        if (table.present()[expert] != nullptr) held.push_back(int32_t(expert));
    return held;
}

// The planner's split, unless rounding to a whole unit has made it slower than none.
Split if_faster(int width, int alignment, Load main, Load peer) {
    const Split split = balanced_split(width, alignment, main, peer), none = explicit_split(width, alignment, 0);
    return finish_time(split, main, peer) < finish_time(none, main, peer) ? split : none;
}

// Times an owner's experts on rows of zeros.
class Trials {
public:
    Trials(ops::Backend& backend, const Workload& workload, const ExpertStore& store, int max_rows)
        : backend_(backend), workload_(workload), store_(store) {
        op_.used = workload.routes;
        const auto lay_out = [&](ops::Arena arena) {
            op_.input = arena.take_activations(max_rows, workload.width(), workload.input_forms(backend));
            op_.chosen = chosen_ = arena.take<int32_t>(size_t(max_rows) * op_.used);
            op_.out = arena.take<float>(size_t(max_rows) * op_.used * workload.width());
            return arena.used();
        };
        const std::vector<std::byte> zeros(lay_out({}));
        memory_ = backend.allocate(zeros.size());
        lay_out(ops::Arena(memory_.get()));
        backend.upload(memory_.get(), zeros.data(), zeros.size());
    }

    // Takes the best of a few layers, so that no trial finds its weights in a cache. `spread` experts share the routes.
    double seconds_per_byte(int rows, int spread, bool by_route, const ConcurrentWork& concurrent = {}) {
        double best = INFINITY;
        for (int layer = 0, runs = 0; layer < std::ssize(workload_.layers) && runs < 4; ++layer) {
            const std::vector<int32_t> held = experts_in(store_.table(layer));
            if (held.empty()) continue;
            const size_t experts = std::min<size_t>(spread, held.size());
            std::vector<int32_t> routes(size_t(rows) * op_.used, ops::no_expert);
            const size_t live = by_route ? routes.size() : experts;
            for (size_t route = 0; route < live; ++route) routes[route] = held[route % experts];
            backend_.upload(chosen_, routes.data(), std::span(routes).size_bytes());
            op_.rows = rows;
            store_.table(layer).point(workload_.layers[layer], op_);
            if (concurrent) concurrent(layer, int(experts));
            backend_.mark(0);
            backend_.run(op_);
            backend_.mark(1);
            const double seconds = std::max(backend_.marks(2)[1], 1e-7);
            best = std::min(best, seconds / double(live * workload_.layers[layer].expert_bytes()));
            ++runs;
        }
        return best;
    }

private:
    ops::Backend& backend_;
    const Workload& workload_;
    const ExpertStore& store_;
    device::Memory memory_;
    ops::RunExperts op_{};
    int32_t* chosen_ = nullptr;
};

}  // namespace

std::chrono::milliseconds time_to_compute(const Workload& workload, const OwnerCosts& costs, int routes) {
    const int experts = std::min(routes, workload.most_experts());
    const double seconds = costs.rates.value_or(OwnerRates{}).seconds(experts, routes, workload.largest_expert());
    return std::chrono::milliseconds(int64_t(1e3 * slowdown * seconds)) +
           time_to_read(workload, costs.reads_disk ? 2 * experts : 0);
}

std::chrono::milliseconds time_to_read(const Workload& workload, int experts) {
    return std::chrono::milliseconds(int64_t(1e3 * experts * double(workload.largest_expert()) / slowest_disk));
}

double measure_reading(ops::Backend& backend, const Workload& workload, const ExpertStore& store,
                       const ConcurrentWork& concurrent) {
    return Trials(backend, workload, store, narrow_rows)
        .seconds_per_byte(narrow_rows, narrow_rows * workload.routes, false, concurrent);
}

std::optional<OwnerRates> measure_owner(ops::Backend& backend, const Workload& workload, const ExpertStore& store) {
    const double read = measure_reading(backend, workload, store, {});
    if (std::isinf(read)) return std::nullopt;
    const int batches = backend.is_host() ? cpu_batches : gpu_batches;
    const int rows = std::min(batches * wide_rows, workload.rows);
    Trials wide(backend, workload, store, rows);
    return OwnerRates{read, std::min(read, wide.seconds_per_byte(rows, batches * workload.routes, true))};
}

int main_quota(const Workload& workload, const Rates& rates, int rows) {
    const int routes = rows * workload.routes;
    const uint64_t bytes = workload.largest_expert();
    const auto seconds = [&](const OwnerRates& owner, int count) {
        return owner.seconds(std::min(count, workload.most_experts()), count, bytes);
    };
    const double shared = rates.main.seconds(1, rows, workload.shared_bytes);
    const double main_rate = routes / seconds(rates.main, routes), peer_rate = routes / seconds(rates.peer, routes);
    const Split split =
        balanced_split(routes, 1, {main_rate, shared * main_rate}, {peer_rate, exchange_seconds * peer_rate});
    // A small share costs more for each route than those rates say, because it reads an expert for each.
    const double together =
        std::max(shared + seconds(rates.main, split.main), exchange_seconds + seconds(rates.peer, split.peer));
    return together < shared + seconds(rates.main, routes) ? split.main : routes;
}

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

std::vector<int> experts_to_stream(const Workload& workload, int layer, const Rates& rates, int rows, int batches,
                                   std::span<const double> shares, std::vector<int> cold) {
    if (rates.link <= 0) return {};
    std::sort(cold.begin(), cold.end(),
              [&](int a, int b) { return std::pair(shares[b], a) < std::pair(shares[a], b); });

    // The link works all through a layer, the peer only once main has the routes. So the peer starts that much later.
    const uint64_t bytes = workload.layers[layer].expert_bytes();
    const double main_seconds = rates.main.multiply * double(bytes) * rows * (workload.dense_work + workload.routes);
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

Split shared_expert_split(const Workload& workload, const Rates& rates, double hot_share) {
    if (workload.shared_width == 0) return {};
    const double unit_bytes = double(workload.shared_bytes) / workload.shared_width;
    const double routed = double(workload.largest_expert()) * workload.routes / unit_bytes;
    const double peer_rate = 1 / (rates.peer.read * unit_bytes);
    return if_faster(workload.shared_width, ops::segment_width,
                     {1 / (rates.main.read * unit_bytes), hot_share * routed},
                     {peer_rate, (1 - hot_share) * routed + exchange_seconds * peer_rate});
}

}  // namespace tandem::experts
