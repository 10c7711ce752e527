// The devices that a plan can use: this machine's, or those that a profile describes.
#pragma once

#include <map>
#include <set>

#include "ops/backends/devices/devices.h"

namespace tandem::ops {

using device::DescribedDevice;

// What a device can allocate in one piece.
struct Room {
    uint64_t bytes;
    bool in_host_memory;
};

// A device that a plan can use: an open back end, or a GPU that a profile only describes.
class DeviceHandle {
public:
    explicit DeviceHandle(std::shared_ptr<Backend> backend) : spec_(backend), backend_(std::move(backend)) {}
    explicit DeviceHandle(const DescribedDevice& gpu);

    [[nodiscard]] const DeviceSpec& spec() const { return *spec_; }
    [[nodiscard]] bool is_open() const { return backend_ != nullptr; }
    // Refuses a GPU that is only described.
    [[nodiscard]] const std::shared_ptr<Backend>& backend() const;
    // Gives bytes a second. The rate of a described GPU is that of its description.
    [[nodiscard]] double measure_read_rate() const;

private:
    std::shared_ptr<const DeviceSpec> spec_;
    std::shared_ptr<Backend> backend_;
    double described_read_rate_ = 0;
};

class Machine {
public:
    Machine() = default;
    explicit Machine(GpuOptions options, ModuleSource modules = installed_module)
        : options_(options), modules_(modules) {}
    // Takes the GPUs, then the CPU. Such GPUs can only be planned for.
    explicit Machine(std::vector<DescribedDevice> devices) : described_(std::move(devices)) {}

    [[nodiscard]] bool is_described() const { return !described_.empty(); }
    // Opens only the wanted GPUs, as list_devices does.
    [[nodiscard]] DeviceList list(const GpuFilter& wanted = {}) const;
    // The notes on every GPU that a list has skipped so far.
    [[nodiscard]] const std::set<std::string>& skipped() const { return skipped_; }
    // Takes "cpu", or what open_gpu takes.
    [[nodiscard]] DeviceHandle open(std::string_view id, int threads = 0, device::cpu::CoreShare share = {}) const;
    // Gives the device's own description, unless it is the CPU that stands in for a described one.
    [[nodiscard]] DeviceInfo info(const DeviceSpec& device) const;
    [[nodiscard]] DeviceInfo host() const;
    [[nodiscard]] Room room(const DeviceInfo& device) const;
    // Both give bytes a second. Each device is measured once.
    [[nodiscard]] double read_rate(const std::string& id) const;
    [[nodiscard]] double read_rate(const DeviceHandle& device) const;

private:
    [[nodiscard]] const DescribedDevice& find(std::string_view id) const;

    GpuOptions options_;
    ModuleSource modules_ = installed_module;
    std::vector<DescribedDevice> described_;
    mutable std::set<std::string> skipped_;
    mutable std::map<std::string, double> measured_;
};

// Whether a GPU of each described architecture is present, with about that memory.
bool has_devices_of(std::vector<DeviceInfo> present, std::span<const DescribedDevice> described);

// What may be pinned of the host's free memory. The rest is left to the system and the user's other programs.
uint64_t pinnable(uint64_t free_bytes);

}  // namespace tandem::ops
