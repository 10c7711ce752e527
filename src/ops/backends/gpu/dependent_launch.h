// Programmatic dependent launch (PDL): lets a GEMV start on its input while earlier kernels that it does not need are
// still running.
//
// A captured step is one chain of kernels, each launched as soon as the one before has started. Most then wait for all
// earlier ones to finish. Those that write activations also count their blocks as they finish, and a GEMV may wait for
// that count instead. This cannot deadlock: every earlier block is running or done before a later one starts.
#pragma once

#include <vector>

#include "base/portable.h"
#include "device/gpu/runtime.h"
#include "ops/dependency.h"

namespace tandem::ops::gpu {

using namespace device::gpu;

// The counter to which each block of a kernel adds one. It is null if nothing can be waiting for it.
struct Announcement {
    uint32_t* counter = nullptr;
};

// What a kernel waits for. Without a counter, that is the end of all earlier kernels.
struct WaitTarget {
    const uint32_t* counter = nullptr;
    uint32_t count = 0;

    TANDEM_PORTABLE bool differs_from(const WaitTarget& other) const { return count != other.count; }
};

class DependentLaunch {
public:
    DependentLaunch(const Gpu& device, const Stream& stream);

    // Kernels wait for counts only in a captured graph, and only on a device that has PDL.
    [[nodiscard]] Graph capture(const std::function<void()>& launches);

    // Whether the launches go into a graph whose kernels may start early.
    [[nodiscard]] bool capturing() const { return capturing_; }
    [[nodiscard]] Dependency now() const { return {stream_.launches()}; }
    // Makes the next launch count its blocks. That kernel must itself wait for all earlier ones.
    [[nodiscard]] Announcement announce(const Extent& blocks);
    // Gives what a kernel waits for if it needs only the launches before the dependency.
    [[nodiscard]] WaitTarget after(Dependency dependency) const;

private:
    struct Announced {
        uint64_t launches;
        uint32_t count;
    };

    [[nodiscard]] uint32_t* counter() const { return reinterpret_cast<uint32_t*>(counter_.get()); }

    const Stream& stream_;
    device::Memory counter_;  // 0 between steps
    bool capturing_ = false;
    std::vector<Announced> announced_;
};

}  // namespace tandem::ops::gpu
