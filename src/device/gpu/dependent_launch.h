// Lets a product start on its input while earlier kernels that it does not need are still running.
//
// A recorded step is one chain of kernels, each launched as soon as the one before has started. Most then wait for all
// earlier ones to finish. Those that make an operand also count their blocks as they finish, and a product may wait for
// that count instead. It cannot hang: every earlier block is running or done before a later one starts.
#pragma once

#include <vector>

#include "base/portable.h"
#include "device/gpu/runtime.h"

namespace tandem::ops::gpu {

// Where each block of a kernel adds one. Null if nothing can be waiting for it.
struct Announcement {
    uint32_t* counter = nullptr;
};

// What a kernel waits for. Without a counter, that is the end of all earlier kernels.
struct Turn {
    const uint32_t* counter = nullptr;
    uint32_t count = 0;

    TANDEM_PORTABLE bool differs_from(const Turn& other) const { return count != other.count; }
};

class DependentLaunch {
public:
    DependentLaunch(const Gpu& device, const Stream& stream);

    // Only the launches of a recording overtake, and only on a device that overlaps them.
    [[nodiscard]] Graph record(const std::function<void()>& launches);

    [[nodiscard]] Dependency now() const { return {stream_.launches()}; }
    // For the next launch, which must itself wait for all earlier ones.
    [[nodiscard]] Announcement announce(const Extent& blocks);
    // For a kernel that needs only what was launched before the moment.
    [[nodiscard]] Turn after(Dependency moment) const;

private:
    struct Announced {
        uint64_t launches;
        uint32_t count;
    };

    [[nodiscard]] uint32_t* counter() const { return reinterpret_cast<uint32_t*>(counter_.get()); }

    const Stream& stream_;
    Memory counter_;  // 0 between steps
    bool recording_ = false;
    std::vector<Announced> announced_;
};

}  // namespace tandem::ops::gpu
