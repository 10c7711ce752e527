#include "experts/rates.h"

#include <algorithm>
#include <cmath>

namespace tandem::experts {
namespace {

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
