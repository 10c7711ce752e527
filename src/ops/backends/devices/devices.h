// Finding and opening devices. GPU back ends are modules beside the program, loaded only here.
#pragma once

#include <optional>
#include <string_view>

#include "device/cpu/topology.h"
#include "ops/backends/devices/loader.h"

namespace tandem::ops {

// Where modules come from. Tests give their own in place of `installed_module`.
using ModuleSource = const GpuModule* (*)(std::string_view file_name);
// It sees a GPU that has not been opened, and so has no `free_bytes`. An empty filter accepts all.
using GpuFilter = std::function<bool(const DeviceInfo&)>;

struct DeviceList {
    std::vector<DeviceInfo> devices;     // NVIDIA's GPUs, AMD's, then the CPU
    std::string without_gpu;             // why there is no GPU, if there is none
    std::vector<std::string> unused{};   // where there is one: why another vendor's module offers none
    std::vector<std::string> skipped{};  // a note for each GPU that cannot be opened
};

// Opens no GPU, so the list includes those that are busy, and has no `free_bytes`.
std::vector<DeviceInfo> present_gpus(ModuleSource modules = installed_module);

// Opens each wanted GPU for a moment to learn its free memory. Only a machine's sole GPU keeps its context.
DeviceList list_devices(const GpuFilter& wanted = {}, ModuleSource modules = installed_module);

// The discrete GPU with most free memory, else any GPU, else the CPU.
std::string roomiest(const DeviceList& list);

// Whether `id` is the device's own, or its kind or architecture. Refuses what cannot name a device.
bool names(std::string_view id, const DeviceInfo& device);

// Opens "cuda:N" or "hip:N", or the first GPU of a kind or architecture that can be opened, as in "hip", "sm_90" or
// "gfx1151". Refuses a device that is absent or busy, with the reason.
std::unique_ptr<Backend> open_gpu(std::string_view id, const GpuOptions& options = {},
                                  ModuleSource modules = installed_module);

// Opens a GPU likewise, "cpu", or for "auto" the roomiest device. The other arguments are for the CPU, where 0
// threads is automatic.
std::unique_ptr<Backend> open_device(std::string_view id, int threads = 0, device::cpu::CoreShare share = {});

// Measures a listed device, in bytes a second, and leaves no new context on it.
double read_rate_of(const std::string& id, ModuleSource modules = installed_module);

}  // namespace tandem::ops
