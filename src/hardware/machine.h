// The devices that a plan can use: this machine's, or those that a profile describes.
#pragma once

#include <map>

#include "ops/backends/devices/devices.h"

namespace tandem::hardware {

struct DescribedDevice {
    device::DeviceInfo info;
    double read_rate = 0;  // in bytes a second
};

// What a device can allocate in one piece.
struct Room {
    uint64_t bytes;
    bool in_host_memory;
};

class Machine {
public:
    Machine() = default;
    // The GPUs, then the CPU. Such GPUs can be planned for, and fail at anything else.
    explicit Machine(std::vector<DescribedDevice> devices) : described_(std::move(devices)) {}

    [[nodiscard]] bool is_described() const { return !described_.empty(); }
    [[nodiscard]] ops::DeviceList list() const;
    // As ops::open_device.
    [[nodiscard]] std::unique_ptr<ops::Backend> open(std::string_view id, int threads = 0,
                                                     std::optional<int> half = {}) const;
    // The device's own, unless it is the CPU that stands in for a described one.
    [[nodiscard]] device::DeviceInfo info(const ops::Backend& device) const;
    [[nodiscard]] Room room(const device::DeviceInfo& device) const;
    // In bytes a second. Each device is measured once.
    [[nodiscard]] double read_rate(const std::string& id) const;
    [[nodiscard]] double read_rate(ops::Backend& device) const;

private:
    [[nodiscard]] const DescribedDevice& find(std::string_view id) const;

    std::vector<DescribedDevice> described_;
    mutable std::map<std::string, double> measured_;
};

// What may be pinned of the host's free memory. The rest is left to the system and the user's other programs.
uint64_t pinnable(uint64_t free_bytes);

}  // namespace tandem::hardware
