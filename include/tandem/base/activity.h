// Records of where the time and the routes went, for benchmarks and metrics.
#pragma once

#include <cstdint>
#include <string>

namespace tandem {

// The calls of one operation in one step, added up.
struct OperationTime {
    std::string name;
    int calls = 0;
    double seconds = 0;
    uint64_t bytes = 0;  // the weights and KV cache entries that the calls read
};

// What the two owners of the routed experts have done in decode, or in prefill. A route is one token's use of one
// expert. "Main" is the main device and "peer" the second owner.
struct OwnerActivity {
    uint64_t routes = 0, main_routes = 0;
    uint64_t borrowed_routes = 0;         // main routes whose cold expert was fetched from the host on demand
    uint64_t peer_bytes = 0;              // the expert weights that the second owner read
    double seconds = 0;                   // the wall time of the steps
    double main_busy = 0, peer_busy = 0;  // the seconds in which each owner was not waiting for the other

    [[nodiscard]] double main_route_share() const { return routes > 0 ? double(main_routes) / double(routes) : 1; }
    [[nodiscard]] double borrowed_route_share() const {
        return routes > 0 ? double(borrowed_routes) / double(routes) : 0;
    }
    [[nodiscard]] double hot_route_share() const { return main_route_share() - borrowed_route_share(); }
    [[nodiscard]] OwnerActivity since(const OwnerActivity& earlier) const {
        return {.routes = routes - earlier.routes,
                .main_routes = main_routes - earlier.main_routes,
                .borrowed_routes = borrowed_routes - earlier.borrowed_routes,
                .peer_bytes = peer_bytes - earlier.peer_bytes,
                .seconds = seconds - earlier.seconds,
                .main_busy = main_busy - earlier.main_busy,
                .peer_busy = peer_busy - earlier.peer_busy};
    }
};

}  // namespace tandem
