// Which experts the main device starts with. In each layer they are the first of a ranking; the policies differ in how
// they divide a budget among the layers.
#pragma once

#include "experts/hotness.h"

namespace tandem::experts {

using HotSets = std::vector<std::vector<int>>;  // [layer], in the order in which they were chosen

uint64_t bytes_of(const HotSets& hot, std::span<const uint64_t> expert_bytes);

// The `count` most used experts of each layer.
HotSets top_of_each_layer(const Hotness& hotness, int count);

// Adds to `hot`, again and again, the expert with the most hits per byte that the budget still has room for. Among
// equals the layer with fewer experts goes first, so a table of zeros spreads evenly.
HotSets by_hits_per_byte(const Hotness& hotness, std::span<const uint64_t> expert_bytes, uint64_t budget,
                         HotSets hot = {});

struct PathCosts {
    uint64_t shared_bytes = 0;  // what main reads in a layer whatever the routes
    int routes = 0;             // routed experts that a token uses
    double speed_ratio = 1;     // main's read rate over the peer's
};

// A layer waits for its slower owner. Adds the expert that shortens that most per byte, while any does.
HotSets by_critical_path(const Hotness& hotness, std::span<const uint64_t> expert_bytes, uint64_t budget,
                         const PathCosts& costs);

// The share of the table's routes that go to hot experts. A row of zeros counts as uniform.
double hot_share(const Hotness& hotness, const HotSets& hot);

}  // namespace tandem::experts
