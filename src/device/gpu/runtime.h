// The host side of the vendor's layer: devices, memory, streams and graphs. Every failure throws a RunError.
#pragma once

#include <functional>
#include <memory>

#include "device/device.h"

namespace tandem::device::gpu {

// The devices that the kernels can run on. It makes no context, so their `free_bytes` are 0.
std::vector<DeviceInfo> list_devices();
// Runs work that opens the device and closes it again, and then destroys the device's context unless it was there
// before. No other thread may open the device meanwhile.
void leaving_no_context(int index, const std::function<void()>& work);

struct Extent {
    int x = 1, y = 1, z = 1;
};

struct LaunchShape {
    Extent blocks;
    int threads = 0;
    size_t shared_bytes = 0;
};

using Graph = std::shared_ptr<void>;

struct Capabilities {
    int multiprocessors = 0;
    size_t shared_limit = 0;
    bool has_pdl = false;  // programmatic dependent launch: a kernel may start before the previous one ends
};

class Gpu {
public:
    // `any_kernel` shows which architecture the module's code was built for. A block gets at most `shared_limit`
    // bytes of shared memory, even if the device has more.
    Gpu(int index, const void* any_kernel, size_t shared_limit);

    // Each thread must call it before it uses the device.
    void make_current() const;
    [[nodiscard]] DeviceInfo info() const;
    // An integrated GPU gets host memory if its pool has no room.
    [[nodiscard]] Memory allocate(size_t bytes) const;
    // Says whether the address is in an integrated GPU's pool, rather than in host memory.
    [[nodiscard]] bool is_in_pool(const void* address) const;
    [[nodiscard]] Memory allocate_pinned(size_t bytes) const;
    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> pages);
    [[nodiscard]] std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages);
    // The address that kernels have for pinned pages, which need not be the host's. Any other stays as it is.
    template <class T>
    [[nodiscard]] T* reach(T* address) const {
        return static_cast<T*>(reach_untyped(address));
    }

    [[nodiscard]] bool integrated() const { return integrated_; }
    [[nodiscard]] const Capabilities& capabilities() const { return capabilities_; }

private:
    struct Mapping;
    struct Pool;
    [[nodiscard]] std::shared_ptr<void> pin_with(unsigned flags, std::span<std::byte> pages);
    [[nodiscard]] void* reach_untyped(const void* address) const;

    int index_;
    bool integrated_;
    Capabilities capabilities_;
    std::vector<std::weak_ptr<Mapping>> mappings_;
    std::shared_ptr<Pool> pool_;
};

class Stream {
public:
    explicit Stream(const Gpu& device);

    template <class Parameters>
    void launch(void (*kernel)(Parameters), const LaunchShape& shape, const Parameters& parameters) const {
        launch_untyped(reinterpret_cast<const void*>(kernel), shape, &parameters);
    }
    // Launches on a second stream, or on a branch of the graph. The kernel follows all earlier work, and later work
    // runs beside it until `join`. Waiting for the stream and ending a capture also join.
    template <class Parameters>
    void fork(void (*kernel)(Parameters), const LaunchShape& shape, const Parameters& parameters) const {
        fork_untyped(reinterpret_cast<const void*>(kernel), shape, &parameters);
    }
    void join() const;
    [[nodiscard]] uint64_t launches() const { return launches_; }
    // Pinned memory is read later; other host memory may be reused at once. On an integrated GPU, both calls wait.
    void upload(void* to, const void* from, size_t bytes) const;
    void download(void* to, const void* from, size_t bytes) const;
    // Copies asynchronously, in any direction.
    void copy(void* to, const void* from, size_t bytes) const;
    void wait() const;
    // Waits without spinning, which leaves the processor to other threads.
    void wait_asleep() const;
    [[nodiscard]] void* handle() const { return stream_.get(); }

    [[nodiscard]] Graph capture(const std::function<void()>& launches) const;
    void replay(const Graph& graph) const;
    // Makes the driver load the kernels of these launches, and runs none.
    void load_kernels(const std::function<void()>& launches);

private:
    void launch_untyped(const void* kernel, const LaunchShape& shape, const void* parameters) const;
    void fork_untyped(const void* kernel, const LaunchShape& shape, const void* parameters) const;
    void copy_in_order(void* to, const void* from, size_t bytes) const;

    const Gpu& device_;
    std::shared_ptr<void> stream_;
    mutable std::shared_ptr<void> side_, side_event_;  // made by the first fork
    mutable bool is_forked_ = false;
    mutable uint64_t launches_ = 0;
    bool only_loading_ = false;
};

}  // namespace tandem::device::gpu
