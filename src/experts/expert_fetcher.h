// On-demand expert fetch. In decode the link to the host is idle while the CPU computes, so the main device copies some
// of a layer's cold experts over it, uses them once and discards them. Fetched experts take the last slots of the
// transit areas, and swaps the first.
#pragma once

#include "experts/mover.h"
#include "experts/pinned_experts.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

class ExpertFetcher {
public:
    // `fetched` is main's memory, with room for `max_fetched` expert ids.
    ExpertFetcher(ops::Backend& main, const ExpertStore& hot, Transit& transit, LocalOwner& peer,
                  const PinnedExperts& pinned, int32_t* fetched);

    // Enables fetching for the layers that are pinned. The peer's experts must be loaded.
    FetchRates start(const Rates& rates, const std::optional<ops::FetchQuota>& given);

    // Sets the fetch quota for a layer with that many rows, unless fetching would not help.
    void plan(int layer, int rows, const Rates& rates, ops::RouteDivision& division) const;
    // Fetches the experts that the dispatch chose, and points `op` at a table that includes them.
    void fetch(ops::Operations& ops, int layer, const ops::RouteDivision& division, ops::RunExperts& op) const;

private:
    [[nodiscard]] ops::FetchExperts fetch_of(int layer, int slots, const int32_t* experts) const;
    [[nodiscard]] int peer_expert(int layer, int index) const;
    [[nodiscard]] bool can_fetch(int layer) const;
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
