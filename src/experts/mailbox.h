// The host memory in which two owners meet. Rows go to the second owner, and a vector for each route comes back.
#pragma once

#include "experts/layout.h"
#include "ops/arena.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

struct Mailbox {
    // In nanoseconds of each owner's own clock.
    struct alignas(128) Clocks {
        uint64_t peer_wait[2], peer_done;
        alignas(64) uint64_t main_wait[2];
    };

    Mailbox(const Workload& workload, unsigned input_forms, ops::Arena& arena)
        : broken(arena.take<uint32_t>(1)),
          slips(arena.take<ops::DispatchMessage>(workload.layers.size())),
          clocks(arena.take<Clocks>(workload.layers.size())),
          kept(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
          sent(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
          input(arena.take_activations(workload.rows, workload.width(), input_forms)),
          routes(arena.take<float>(size_t(workload.rows) * workload.routes * workload.width())) {}

    uint32_t* broken;             // raised by whoever gives up
    ops::DispatchMessage* slips;  // by layer, in decode
    Clocks* clocks;               // likewise
    int32_t *kept, *sent;         // in prefill, where the host divides the routes
    ops::Activations input;
    float* routes;
};

inline ops::CopyRows copy_of_routes(int count, const int32_t* from, int32_t* to) {
    return {1, round_up<size_t>(count * sizeof(int32_t), 16), reinterpret_cast<const std::byte*>(from),
            reinterpret_cast<std::byte*>(to)};
}

inline ops::CopyRows copy_of_vectors(int routes, int width, const float* from, float* to, const int32_t* sent) {
    return {routes, width * sizeof(float), reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to),
            sent};
}

// Calls visit(from, to, bytes) for each array that `to` has. Arenas pad, so the bytes can be rounded up for CopyRows.
template <class Visit>
void for_each_plane(const ops::Activations& from, const ops::Activations& to, int rows, const Visit& visit) {
    const auto sources = from.planes(rows), targets = to.planes(rows);
    for (size_t i = 0; i < targets.size(); ++i)
        if (!targets[i].empty()) visit(sources[i].data(), targets[i].data(), round_up<size_t>(targets[i].size(), 16));
}

}  // namespace tandem::experts
