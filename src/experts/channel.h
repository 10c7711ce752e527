// The pinned host memory through which main and another owner communicate. Main dispatches routes and activations, and
// the owner returns one output vector for each route.
#pragma once

#include "experts/workload.h"
#include "ops/arena.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

// Main tells an owner when it gives up, so this timeout in nanoseconds matters only if the process has stopped.
constexpr uint64_t patience_for_main = 600'000'000'000;

struct Channel {
    // Timestamps in nanoseconds, each by its owner's own clock.
    struct alignas(128) Clocks {
        uint64_t peer_wait[2], peer_done;
        alignas(64) uint64_t main_wait[2];
    };

    Channel(const Workload& workload, unsigned input_forms, ops::Arena& arena)
        : broken(arena.take<uint32_t>(1)),
          messages(arena.take<ops::DispatchMessage>(workload.layers.size())),
          clocks(arena.take<Clocks>(workload.layers.size())),
          kept(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
          sent(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
          input(arena.take_activations(workload.rows, workload.width(), input_forms)),
          outputs(arena.take<float>(size_t(workload.rows) * workload.routes * workload.width())) {}

    uint32_t* broken;                // raised by the owner that gives up
    ops::DispatchMessage* messages;  // one for each layer, in decode
    Clocks* clocks;                  // one for each layer
    int32_t *kept, *sent;            // in prefill, where the host divides the routes
    ops::Activations input;
    float* outputs;  // [route][width]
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
