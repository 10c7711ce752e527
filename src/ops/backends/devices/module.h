// What a GPU module gives the program that loads it. Both are built together, so C++ types and exceptions may cross.
#pragma once

#include "ops/backend.h"

namespace tandem::ops {

// A digest of the sources that the program and a module share, made by the build. Each has its own copy.
[[gnu::visibility("hidden")]] uint64_t gpu_interface_digest();

struct GpuOptions {
    bool graphs = true;  // false launches a step's kernels one by one
    // A cap on a block's shared memory, by which tests stand in for a smaller card. A launch beyond it fails.
    size_t shared_bytes = SIZE_MAX;
};

struct GpuModule {
    uint64_t interface_digest;  // stays first, so that a program of any build can read it
    // Opens no device, so `free_bytes` are 0. The ids end with the indices that the others take. Throws a RunError with
    // the reason where there is no driver or no device.
    std::vector<DeviceInfo> (*list)();
    // Both throw where the device cannot be opened. `visit` closes it after `use`, and leaves no new context on it.
    std::unique_ptr<Backend> (*open)(int index, const GpuOptions& options);
    void (*visit)(int index, const std::function<void(Backend&)>& use);
};

}  // namespace tandem::ops

// The one symbol that a module exports.
extern "C" [[gnu::visibility("default")]] const tandem::ops::GpuModule* tandem_gpu_module();
