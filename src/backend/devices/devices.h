// Finding and opening devices. GPU back ends are modules beside the program, loaded only here.
#pragma once

#include <optional>
#include <string_view>

#include "backend/backend.h"

namespace tandem::backend {

struct DeviceList {
    std::vector<DeviceInfo> devices;  // the GPUs, then the CPU
    std::string without_gpu;          // why there is no GPU, if there is none
};

DeviceList list_devices();

// Opens "cpu", "cuda" or "cuda:N"; or "auto", the GPU with most free memory, else the CPU. Refuses a device that is
// absent, with the reason. `threads` is for the CPU; 0 is automatic. `half` is as in cpu::Options.
std::unique_ptr<Backend> open_device(std::string_view id, int threads = 0, std::optional<int> half = {});

}  // namespace tandem::backend
