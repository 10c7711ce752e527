#include "ops/backends/gpu/dependent_launch.h"

#include <algorithm>

#include "ops/backends/gpu/queue.h"

namespace tandem::ops::gpu {

DependentLaunch::DependentLaunch(const Gpu& device, const Stream& stream) : stream_(stream) {
    if (!device.capabilities().has_pdl) return;
    counter_ = device.allocate(sizeof(uint32_t));
    clear_counter(stream_, counter());
}

Graph DependentLaunch::capture(const std::function<void()>& launches) {
    if (!counter_) return stream_.capture(launches);
    const auto stop = [](DependentLaunch* pdl) {
        pdl->capturing_ = false;
        pdl->announced_.clear();
    };
    const std::unique_ptr<DependentLaunch, decltype(stop)> stops_on_return(this);
    capturing_ = true;
    return stream_.capture([&] {
        launches();
        if (!announced_.empty()) clear_counter(stream_, counter());
    });
}

Announcement DependentLaunch::announce(const Extent& blocks) {
    if (!capturing_) return {};
    const uint32_t earlier = announced_.empty() ? 0 : announced_.back().count;
    announced_.push_back({stream_.launches() + 1, earlier + blocks.x * blocks.y * blocks.z});
    return {counter()};
}

WaitTarget DependentLaunch::after(Dependency dependency) const {
    const uint64_t needed = std::min(dependency.index, stream_.launches());
    const auto first = std::ranges::lower_bound(announced_, needed, {}, &Announced::launches);
    return first != announced_.end() ? WaitTarget{counter(), first->count} : WaitTarget{};
}

}  // namespace tandem::ops::gpu
