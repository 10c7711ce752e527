// Lets the main device take some of a decode step's cold experts off the CPU. It reads them over the link, which is
// otherwise idle, uses them once and forgets them. They lie at the far end of the transit areas, and swaps at the near.
#pragma once

#include "experts/mover.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

class ExpertFetcher {
public:
    // `borrowed` has room for `max_fetched` on main.
    ExpertFetcher(ops::Backend& main, const ExpertStore& hot, Transit& transit, Peer& peer, int32_t* borrowed);

    // Once the peer's experts are loaded, and main's operations can reach them. Without it nothing is borrowed.
    BorrowingRates start(const Rates& rates, const std::optional<ops::FetchQuota>& given);

    // Adds the loans for a layer of so many rows, if there are any.
    void plan(int layer, int rows, const Rates& rates, ops::RouteDivision& division) const;
    // After the fork: fetches what it chose, and makes `op` find that too.
    void fetch(ops::Operations& ops, int layer, const ops::RouteDivision& division, ops::RunExperts& op) const;

private:
    [[nodiscard]] ops::FetchExperts borrow_of(int layer, int slots, const int32_t* experts) const;
    [[nodiscard]] int lent_expert(int layer, int index) const;
    [[nodiscard]] bool can_fetch(int layer) const;
    BorrowingRates measure(const Rates& rates);

    ops::Backend& main_;
    const ExpertStore& hot_;
    Transit& transit_;
    Peer& peer_;
    const Workload& workload_;
    int32_t* borrowed_;
    std::optional<ops::FetchQuota> given_;
};

}  // namespace tandem::experts
