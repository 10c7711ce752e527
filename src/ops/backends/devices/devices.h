// Finding and opening devices. GPU back ends are modules beside the program, loaded only here.
#pragma once

#include <optional>
#include <string_view>

#include "ops/backend.h"

namespace tandem::ops {

struct DeviceList {
    std::vector<DeviceInfo> devices;    // NVIDIA's GPUs, AMD's, then the CPU
    std::string without_gpu;            // why there is no GPU, if there is none
    std::vector<std::string> unused{};  // where there is one: why another vendor's module offers none
};

DeviceList list_devices();

// Whether `id` is the device's own, or its kind or architecture. Refuses what cannot name a device.
bool names(std::string_view id, const DeviceInfo& device);

// Opens "cpu", "cuda:N" or "hip:N"; the first GPU of a kind or architecture, as in "hip", "sm_90" or "gfx1151"; or
// "auto", the discrete GPU with most free memory, else any GPU, else the CPU. Refuses a device that is absent, with the
// reason. `threads` is for the CPU; 0 is automatic. `half` is as in cpu::Options.
std::unique_ptr<Backend> open_device(std::string_view id, int threads = 0, std::optional<int> half = {});

}  // namespace tandem::ops
