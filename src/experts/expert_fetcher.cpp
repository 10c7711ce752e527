#include "experts/expert_fetcher.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include "ops/exchange/operations.h"

namespace tandem::experts {

using ops::max_fetched;

ExpertFetcher::ExpertFetcher(ops::Backend& main, const ExpertStore& hot, Transit& transit, LocalOwner& peer,
                             const PinnedExperts& pinned, int32_t* fetched)
    : main_(main),
      hot_(hot),
      transit_(transit),
      peer_(peer),
      pinned_(pinned),
      workload_(peer.workload()),
      fetched_(fetched) {}

// Gives the peer's expert number `index`, or no_expert. It counts from the end, because the trials read the first ones.
int ExpertFetcher::peer_expert(int layer, int index) const {
    const std::span<const std::byte* const> places = peer_.store().table(layer).present();
    for (int expert = int(places.size()) - 1; expert >= 0; --expert)
        if (places[expert] != nullptr && index-- == 0) return expert;
    return ops::no_expert;
}

// A file may align its tensors to fewer bytes than a copy needs.
bool ExpertFetcher::can_fetch(int layer) const {
    const int any = peer_expert(layer, 0);
    const auto aligned = [](const std::byte* place) { return reinterpret_cast<uintptr_t>(place) % 16 == 0; };
    return pinned_.has(layer) && any != ops::no_expert &&
           std::ranges::all_of(peer_.store().table(layer).of(any), aligned);
}

ops::FetchExperts ExpertFetcher::fetch_of(int layer, int slots, const int32_t* experts) const {
    const PlaceTable& source = peer_.store().table(layer);
    const Places any = source.of(peer_expert(layer, 0));
    const uint64_t after_swaps = (transit_.slots - transit_.for_fetching) * workload_.largest_expert();
    const Slots raw{workload_.layers[layer], transit_.raw + after_swaps, transit_.for_fetching};
    const Slots ready{raw.layer, transit_.ready + after_swaps, transit_.for_fetching};
    ops::FetchExperts op{{}, slots, experts};
    for (int part = 0; part < expert_parts; ++part) {
        op.parts[part] = {raw.layer.matrices(part, any[part], raw.layer.experts()), raw.at(0, part), ready.at(0, part),
                          hot_.table(layer).on_device(part), transit_.table.on_device(part)};
        op.parts[part].source.places = source.on_device(part);
    }
    return op;
}

FetchRates ExpertFetcher::start(const Rates& rates, const std::optional<ops::FetchQuota>& given) {
    if (!pinned_.has_any()) return {};
    transit_.for_fetching = std::min(max_fetched, transit_.slots / 2);
    given_ = given;
    // A CPU would gain nothing by copying within its own memory.
    const FetchRates measured = transit_.for_fetching > 0 && !main_.is_host() ? measure(rates) : FetchRates{};
    if (measured.main == 0 && !given) transit_.for_fetching = 0;
    return measured;
}

// Main fetches one expert at a time, for about as long as the peer reads, so that they compete as they will in a step.
FetchRates ExpertFetcher::measure(const Rates& rates) {
    double best = INFINITY;
    uint64_t bytes_under_way = 0;
    const auto take_time = [&] {
        if (bytes_under_way > 0) best = std::min(best, main_.marks(2)[1] / double(std::exchange(bytes_under_way, 0)));
    };
    const double of_peer = peer_.measure_reading([&](int layer, int experts_read) {
        take_time();
        if (!can_fetch(layer) || rates.link == 0) return;
        std::vector<int32_t> experts;
        for (int index = 0; index < std::min<double>(experts_read * rates.peer.read / rates.link, max_fetched); ++index)
            if (const int expert = peer_expert(layer, index); expert != ops::no_expert) experts.push_back(expert);
        main_.upload(fetched_, experts.data(), std::span(experts).size_bytes());
        main_.mark(0);
        for (size_t index = 0; index < experts.size(); ++index) main_.run(fetch_of(layer, 1, fetched_ + index));
        main_.mark(1);
        bytes_under_way = experts.size() * workload_.layers[layer].expert_bytes();
    });
    take_time();
    return std::isinf(best) ? FetchRates{} : FetchRates{best, std::max(of_peer, rates.peer.read)};
}

int ExpertFetcher::cold_experts(int layer) const {
    int cold = 0;
    for (int expert = 0; expert < workload_.layers[layer].experts(); ++expert)
        cold += int(hot_.table(layer).present()[expert] == nullptr &&
                    peer_.store().table(layer).present()[expert] != nullptr);
    return cold;
}

void ExpertFetcher::plan(int layer, int rows, const Rates& rates, bool prefetched, ops::RouteDivision& division) const {
    if (transit_.for_fetching == 0 || !can_fetch(layer)) return;
    if (prefetched) {
        division.prefetched = prefetched_id();
        division.fetched = fetched_;
    }
    const int slots = transit_.for_fetching - int(prefetched);
    const auto quota = given_ ? given_ : plan_fetches(workload_, layer, rates, rows, cold_experts(layer), slots);
    if (!quota) return;
    for (int lacking = 1; lacking <= division.routes; ++lacking) {
        division.fetch_quota.by_lacking[lacking] = uint8_t(std::min<int>(quota->by_lacking[lacking], slots));
        if (division.fetch_quota.by_lacking[lacking] > 0) division.fetched = fetched_;
    }
}

void ExpertFetcher::fetch(ops::Operations& ops, int layer, const ops::RouteDivision& division,
                          ops::RunExperts& op) const {
    if (division.fetched == nullptr) return;
    const int slots = std::ranges::max(division.fetch_quota.by_lacking) + int(division.prefetched != nullptr);
    ops::FetchExperts fetch = fetch_of(layer, slots, fetched_);
    fetch.prefetched = division.prefetched;
    ops.run(fetch);
    const std::array matrices{&op.gate, &op.up, &op.down};
    for (int part = 0; part < expert_parts; ++part) matrices[part]->places = transit_.table.on_device(part);
}

bool ExpertFetcher::prefetches(int layer, int rows, const Rates& rates) const {
    if (transit_.for_fetching == 0 || !can_fetch(layer)) return false;
    if (given_) return true;
    // What a branch in a HIP graph costs has not been measured.
    return main_.info().id.starts_with("cuda") &&
           is_worth_prefetching(workload_, layer, rates, rows, cold_experts(layer));
}

void ExpertFetcher::prefetch(ops::Operations& ops, int layer, int rows, const int32_t* predicted) const {
    const ops::FetchExperts fetch = fetch_of(layer, 1, fetched_);
    ops::PrefetchExpert op{{}, rows, workload_.routes, predicted, fetch.parts[0].held, prefetched_id()};
    for (int part = 0; part < expert_parts; ++part) op.parts[part] = {fetch.parts[part].source, fetch.parts[part].raw};
    ops.run(op);
}

}  // namespace tandem::experts
