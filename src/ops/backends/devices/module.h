// What a GPU module gives the program that loads it. Both are built together, so C++ types and exceptions may cross.
#pragma once

#include "ops/backend.h"

namespace tandem::ops {

// It is raised with every change to this file, Backend or the operations, so that a module of another build is refused.
constexpr int gpu_interface_version = 6;

struct GpuModule {
    int interface_version;
    // Their ids end with the indices that `open` takes. Throws a RunError with the reason where there is no driver or
    // no device.
    std::vector<DeviceInfo> (*list)();
    std::unique_ptr<Backend> (*open)(int index);
};

}  // namespace tandem::ops

// The one symbol that a module exports.
extern "C" [[gnu::visibility("default")]] const tandem::ops::GpuModule* tandem_gpu_module();
