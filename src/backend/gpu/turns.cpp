#include "backend/gpu/turns.h"

#include <algorithm>

#include "backend/gpu/kernels/kernels.h"

namespace tandem::backend::gpu {

Turns::Turns(const Device& device, const Stream& stream) : stream_(stream) {
    if (!device.abilities().overlaps_launches) return;
    counter_ = device.allocate(sizeof(uint32_t));
    clear_counter(stream_, counter());
}

Graph Turns::record(const std::function<void()>& launches) {
    if (!counter_) return stream_.record(launches);
    const auto stop = [](Turns* turns) {
        turns->recording_ = false;
        turns->announced_.clear();
    };
    const std::unique_ptr<Turns, decltype(stop)> stops_on_return(this);
    recording_ = true;
    return stream_.record([&] {
        launches();
        if (!announced_.empty()) clear_counter(stream_, counter());
    });
}

Announcement Turns::announce(const Extent& blocks) {
    if (!recording_) return {};
    const uint32_t earlier = announced_.empty() ? 0 : announced_.back().count;
    announced_.push_back({stream_.launches() + 1, earlier + blocks.x * blocks.y * blocks.z});
    return {counter()};
}

Turn Turns::after(Moment moment) const {
    const uint64_t needed = std::min(moment.index, stream_.launches());
    const auto first = std::ranges::lower_bound(announced_, needed, {}, &Announced::launches);
    return first != announced_.end() ? Turn{counter(), first->count} : Turn{};
}

}  // namespace tandem::backend::gpu
