// On-demand expert fetch. In decode the link to the host is idle while the CPU computes, so the main device copies some
// of a layer's cold experts over it, uses them once and discards them. Fetched experts take the last slots of the
// transit areas, and swaps the first.
//
// The link is idle through attention too. So main also prefetches one expert of the next layer, by predicted routes. A
// prediction only moves weights, and never decides a route.
#pragma once

#include "experts/link_planner.h"
#include "experts/mover.h"
#include "experts/pinned_experts.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

class ExpertFetcher {
public:
    // `fetched` is main's memory, with room for `max_fetched` expert ids and the prefetched one.
    ExpertFetcher(ops::Backend& main, const ExpertStore& hot, Transit& transit, LocalOwner& peer,
                  const PinnedExperts& pinned, int32_t* fetched);

    // Enables fetching for the layers that are pinned. The peer's experts must be loaded.
    FetchRates start(const Rates& rates, const std::optional<ops::FetchQuota>& given);

    // Sets the fetch quota for a layer with that many rows, unless fetching would not help. `prefetched` says whether
    // the layer before prefetched for it.
    void plan(int layer, int rows, const Rates& rates, bool prefetched, ops::RouteDivision& division) const;
    // Fetches the experts that the dispatch chose, and points `op` at a table that includes them.
    void fetch(ops::Operations& ops, int layer, const ops::RouteDivision& division, ops::RunExperts& op) const;

    [[nodiscard]] bool prefetches(int layer, int rows, const Rates& rates) const;
    // Call it after the previous layer's `fetch`, whose first slot it reuses. The peer must own every cold expert.
    void prefetch(ops::Operations& ops, int layer, int rows, const int32_t* predicted) const;

private:
    [[nodiscard]] ops::FetchExperts fetch_of(int layer, int slots, const int32_t* experts) const;
    [[nodiscard]] int peer_expert(int layer, int index) const;
    [[nodiscard]] bool can_fetch(int layer) const;
    [[nodiscard]] int cold_experts(int layer) const;
    [[nodiscard]] int32_t* prefetched_id() const { return fetched_ + ops::max_fetched; }
    FetchRates measure(const Rates& rates);

    ops::Backend& main_;
    const ExpertStore& hot_;
    Transit& transit_;
    LocalOwner& peer_;
    const PinnedExperts& pinned_;
    const Workload& workload_;
    int32_t* fetched_;
    std::optional<ops::FetchQuota> given_;
};

}  // namespace tandem::experts
