// Records of where the time and the routes went, for benchmarks and metrics.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tandem {

// The calls of one operation in one step, added up.
struct OperationTime {
    std::string name;
    int calls = 0;
    double seconds = 0;
    uint64_t bytes = 0;  // the weights and KV cache entries that the calls read
};

// What the owners of the routed experts have done in decode, or in prefill. A route is one token's use of one expert.
// "Main" is the main device and "peer" all the others, of which the slowest counts for a layer's time.
struct OwnerActivity {
    uint64_t routes = 0, main_routes = 0;
    uint64_t borrowed_routes = 0;         // main routes whose cold expert was fetched from the host on demand
    uint64_t peer_bytes = 0;              // the expert weights that the other owners read
    double seconds = 0;                   // the wall time of the steps
    double main_busy = 0, peer_busy = 0;  // the seconds in which each owner was not waiting for the other
    // The cold experts that decode prefetched by predicted routes, and those of them that a route then named. Such
    // routes count as borrowed.
    uint64_t prefetched_experts = 0, prefetch_hits = 0;

    [[nodiscard]] double main_route_share() const { return routes > 0 ? double(main_routes) / double(routes) : 1; }
    [[nodiscard]] double borrowed_route_share() const {
        return routes > 0 ? double(borrowed_routes) / double(routes) : 0;
    }
    [[nodiscard]] double hot_route_share() const { return main_route_share() - borrowed_route_share(); }
    [[nodiscard]] double prefetch_hit_share() const {
        return prefetched_experts > 0 ? double(prefetch_hits) / double(prefetched_experts) : 0;
    }
    [[nodiscard]] OwnerActivity since(const OwnerActivity& earlier) const {
        return {.routes = routes - earlier.routes,
                .main_routes = main_routes - earlier.main_routes,
                .borrowed_routes = borrowed_routes - earlier.borrowed_routes,
                .peer_bytes = peer_bytes - earlier.peer_bytes,
                .seconds = seconds - earlier.seconds,
                .main_busy = main_busy - earlier.main_busy,
                .peer_busy = peer_busy - earlier.peer_busy,
                .prefetched_experts = prefetched_experts - earlier.prefetched_experts,
                .prefetch_hits = prefetch_hits - earlier.prefetch_hits};
    }
};

// What the disk tier has done. Hits and misses count each expert once in a layer of a step.
struct DiskActivity {
    std::string method;                         // as in "io_uring, direct"
    double read_rate = 0;                       // bytes a second, while the cache was first filled
    uint64_t loaded_bytes = 0, read_bytes = 0;  // then, and since
    uint64_t hits = 0, misses = 0, reads_ahead = 0;
    uint64_t predictable_routes = 0,
             predicted_routes = 0;  // its routes in layers that had a prediction, and those in it
    double waiting_seconds = 0;     // in which it had nothing to compute until a read ended
};

// One owner beside the main device, since loading.
struct OwnerReport {
    std::string device;  // "cpu", "cuda:1", "disk" or "ucx://HOST:PORT"
    bool lost = false;   // another owner computes its experts now
    int losses = 0;
    uint64_t routes = 0;
    double busy_seconds = 0;
    uint64_t round_trips = 0;    // to a worker, in decode
    double network_seconds = 0;  // of those, without the time that the worker computed
    std::optional<DiskActivity> disk{};
};

}  // namespace tandem
