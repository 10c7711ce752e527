// The description of a device.
#pragma once

#include <cstdint>
#include <string>

namespace tandem::device {

struct DeviceInfo {
    std::string id;    // as --device takes it: "cpu", "cuda:0", "hip:1"
    std::string name;  // "NVIDIA H200"
    uint64_t total_bytes = 0;
    uint64_t free_bytes = 0;
    // Only a GPU has the rest.
    std::string architecture{};  // "sm_90", "gfx1151"
    std::string runtime{};       // "CUDA 13.0, driver 13.0"
    // An integrated GPU's sizes are those of its pool. What exceeds that is allocated in host memory, and read there.
    bool integrated = false;
    bool carved_out = false;  // the pool was set aside at boot; otherwise it is taken from host memory too
};

// A device that a hardware profile describes.
struct DescribedDevice {
    DeviceInfo info;
    double read_rate = 0;  // in bytes a second
};

}  // namespace tandem::device
