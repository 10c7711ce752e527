// A device's memory, copies and clock. It knows no operation.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>
#include "device/info.h"

namespace tandem::device {

// Memory of a device, aligned to 256 bytes. It must not outlive the device.
using Memory = std::shared_ptr<std::byte>;

// Called on the thread that asked for the work. An exception from it ends the work.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

// A copy stream between the host and a device, in no order with the device's operations. Any one thread may use it.
class Copier {
public:
    virtual ~Copier() = default;
    // Runs after the earlier copies. Both sides must stay as they are until `wait` returns.
    virtual void copy(void* to, const void* from, size_t bytes) = 0;
    virtual void wait() = 0;
};

class Device {
public:
    virtual ~Device() = default;

    virtual Memory allocate(size_t bytes) = 0;
    // Both are ordered with the operations. The host's side may be reused as soon as they return.
    virtual void upload(void* to, const void* from, size_t bytes) = 0;
    virtual void download(void* to, const void* from, size_t bytes) = 0;
    // Returns when every operation so far is done.
    virtual void wait() = 0;

    // While the result lives, operations can reach these whole pages of host memory, and copies run at the link's rate.
    [[nodiscard]] virtual std::shared_ptr<void> pin(std::span<std::byte> pages) = 0;
    // The same for read-only pages. The result is null on the host, and where the driver declines.
    [[nodiscard]] virtual std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages) = 0;
    [[nodiscard]] virtual std::unique_ptr<Copier> open_copier() = 0;

    // Stores the device's clock, in order with the operations, as timestamp number `index` of at most `max_marks`.
    static constexpr int max_marks = 32768;
    virtual void mark(int index) = 0;
    // Waits, and gives the first `count` timestamps in seconds from the first.
    virtual std::vector<double> marks(int count) = 0;

    // Measures how fast the device reads its own memory, in bytes a second. Takes under a second.
    virtual double measure_read_rate() = 0;
};

}  // namespace tandem::device
