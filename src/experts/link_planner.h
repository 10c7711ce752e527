// Decides by the measured rates which cold experts cross the link to the main device, while the peer computes the rest.
#pragma once

#include "experts/rates.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

// The fetch quota, of at most `slots` experts, that finishes a layer of a decode step soonest. Gives nothing if the
// `cold` experts are so few that most steps would launch the fetch kernel for nothing.
std::optional<ops::FetchQuota> plan_fetches(const Workload& workload, int layer, const Rates& rates, int rows, int cold,
                                            int slots);

// Whether a decode step gains by prefetching one predicted expert of the layer. It does not where few layers lack
// one, where the link needs longer for it than a layer takes, or where the link takes its bandwidth from the peer.
bool is_worth_prefetching(const Workload& workload, int layer, const Rates& rates, int rows, int cold);

// The cold experts that should cross the link for `batches` batches of `rows` in all, the most used first. The peer
// computes the rest. `shares` is each expert's chance of a route.
std::vector<int> experts_to_stream(const Workload& workload, int layer, const Rates& rates, int rows, int batches,
                                   std::span<const double> shares, std::vector<int> cold);

// How many experts keep the link busy from one layer's experts to the next layer's routes, for a single batch.
int streamed_before_routes(const Workload& workload, int layer, const Rates& rates, int rows);

// The experts that should follow those once the routes are known, the most used first. `routes_to` counts a batch's
// routes to each expert that the peer would compute. The link is busy for `queued` seconds yet.
std::vector<int> experts_to_follow(const Workload& workload, int layer, const Rates& rates, int rows,
                                   std::span<const int> routes_to, double queued);

}  // namespace tandem::experts
