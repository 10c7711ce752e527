// Pins a CPU owner's host memory for the main device, as far as the driver allows. WSL2, for one, refuses beyond
// about half of RAM. Only the channel must be pinned. Kernels cannot fetch the experts of a layer that is not, and
// copies take them over the link more slowly.
#pragma once

#include "experts/local_owner.h"

namespace tandem::experts {

class PinnedExperts {
public:
    // Once the driver has refused, this much of what it would allow is left for its own and later needs.
    static constexpr size_t headroom = size_t{128} << 20;

    // Pins the channel and the peer's own copy of experts. Fails if the driver refuses even the channel.
    void pin_copy(ops::Backend& main, const LocalOwner& peer);
    // Pins the experts where the file is mapped.
    void pin_mapping(ops::Backend& main, const Workload& workload);

    // Whether main's kernels can read the experts that the peer has for the layer.
    [[nodiscard]] bool has(int layer) const { return layer < std::ssize(layers_) && layers_[layer]; }
    [[nodiscard]] bool has_any() const { return refused_layers() < std::ssize(layers_); }
    [[nodiscard]] int refused_layers() const;

private:
    std::vector<std::shared_ptr<void>> pins_;
    std::vector<bool> layers_;  // empty where the peer has no experts that could be pinned
};

}  // namespace tandem::experts
