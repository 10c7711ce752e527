#include "device/gpu/dependent_launch.h"

#include <algorithm>

#include "ops/backends/gpu/kernels.h"

namespace tandem::ops::gpu {

DependentLaunch::DependentLaunch(const Gpu& device, const Stream& stream) : stream_(stream) {
    if (!device.abilities().overlaps_launches) return;
    counter_ = device.allocate(sizeof(uint32_t));
    clear_counter(stream_, counter());
}

Graph DependentLaunch::record(const std::function<void()>& launches) {
    if (!counter_) return stream_.record(launches);
    const auto stop = [](DependentLaunch* turns) {
        turns->recording_ = false;
        turns->announced_.clear();
    };
    const std::unique_ptr<DependentLaunch, decltype(stop)> stops_on_return(this);
    recording_ = true;
    return stream_.record([&] {
        launches();
        if (!announced_.empty()) clear_counter(stream_, counter());
    });
}

Announcement DependentLaunch::announce(const Extent& blocks) {
    if (!recording_) return {};
    const uint32_t earlier = announced_.empty() ? 0 : announced_.back().count;
    announced_.push_back({stream_.launches() + 1, earlier + blocks.x * blocks.y * blocks.z});
    return {counter()};
}

Turn DependentLaunch::after(Dependency moment) const {
    const uint64_t needed = std::min(moment.index, stream_.launches());
    const auto first = std::ranges::lower_bound(announced_, needed, {}, &Announced::launches);
    return first != announced_.end() ? Turn{counter(), first->count} : Turn{};
}

}  // namespace tandem::ops::gpu
