// The host side of the vendor's layer: devices, memory, streams and graphs. Every failure throws a RunError.
#pragma once

#include <functional>
#include <memory>

#include "backend/backend.h"

struct CUstream_st;
struct CUgraphExec_st;

namespace tandem::backend::gpu {

// The devices that the kernels can run on.
std::vector<DeviceInfo> list_devices();

struct Extent {
    int x = 1, y = 1, z = 1;
};

struct LaunchShape {
    Extent blocks;
    int threads = 0;
    size_t shared_bytes = 0;
};

using Graph = std::shared_ptr<CUgraphExec_st>;

class Device {
public:
    // `any_kernel` shows which architecture the module's code was built for.
    Device(int index, const void* any_kernel);

    // Each thread must call it before it uses the device.
    void make_current() const;
    [[nodiscard]] DeviceInfo info() const;
    [[nodiscard]] Memory allocate(size_t bytes) const;
    [[nodiscard]] Memory allocate_pinned(size_t bytes) const;
    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> pages) const;

    [[nodiscard]] int architecture() const { return architecture_; }  // 90 for compute capability 9.0
    [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
    [[nodiscard]] size_t shared_limit() const { return shared_limit_; }
    // Whether a kernel may start while the one before it drains. See wait_for_inputs.
    [[nodiscard]] bool overlaps_launches() const { return overlaps_launches_; }

private:
    int index_;
    int architecture_ = 0;
    int multiprocessors_ = 0;
    size_t shared_limit_ = 0;
    bool overlaps_launches_ = false;
};

class Stream {
public:
    explicit Stream(const Device& device);

    template <class Parameters>
    void launch(void (*kernel)(Parameters), const LaunchShape& shape, const Parameters& parameters) const {
        launch_untyped(reinterpret_cast<const void*>(kernel), shape, &parameters);
    }
    // Pinned memory is read later; other host memory may be reused at once.
    void upload(void* to, const void* from, size_t bytes) const;
    void download(void* to, const void* from, size_t bytes) const;
    // In any direction, and perhaps later.
    void copy(void* to, const void* from, size_t bytes) const;
    void wait() const;
    // The same, but leaves the processor to other threads.
    void wait_asleep() const;
    [[nodiscard]] CUstream_st* handle() const { return stream_.get(); }

    [[nodiscard]] Graph record(const std::function<void()>& launches) const;
    void replay(const Graph& graph) const;

private:
    void launch_untyped(const void* kernel, const LaunchShape& shape, const void* parameters) const;

    const Device& device_;
    std::shared_ptr<CUstream_st> stream_;
};

}  // namespace tandem::backend::gpu
