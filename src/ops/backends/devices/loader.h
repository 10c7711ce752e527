// Finding and loading a GPU module.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "ops/backends/devices/module.h"

namespace tandem::ops {

// Looks in `folder`, then in ../lib/tandem.
std::optional<std::filesystem::path> find_gpu_module(std::string_view file_name, const std::filesystem::path& folder);

// Throws a RunError with the reason where the module is absent or unusable.
// A module is never unloaded: its back ends and its exceptions point into it.
const GpuModule& load_gpu_module(std::string_view file_name, const std::filesystem::path& folder);

// Loads the module that belongs to the running program, or gives null if there is none. Throws if it is unusable.
const GpuModule* installed_module(std::string_view file_name);

}  // namespace tandem::ops
