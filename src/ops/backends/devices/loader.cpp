#include "ops/backends/devices/loader.h"

#include <dlfcn.h>

#include "base/error.h"

namespace tandem::ops {
namespace {

const GpuModule& load(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail("cannot load the GPU module: {}", dlerror());
    const auto entry = reinterpret_cast<decltype(&tandem_gpu_module)>(dlsym(library, "tandem_gpu_module"));
    if (entry == nullptr) fail("{} is not a GPU module", path);
    const GpuModule& module = *entry();
    if (module.interface_version != gpu_interface_version)
        fail("{} belongs to another build: its interface is version {}, not {}", path, module.interface_version,
             gpu_interface_version);
    return module;
}

}  // namespace

std::optional<std::filesystem::path> find_gpu_module(std::string_view file_name, const std::filesystem::path& folder) {
    for (const std::filesystem::path& path : {folder / file_name, folder / "../lib/tandem" / file_name})
        if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) return path;
    return std::nullopt;
}

const GpuModule& load_gpu_module(std::string_view file_name, const std::filesystem::path& folder) {
    const std::optional<std::filesystem::path> path = find_gpu_module(file_name, folder);
    if (!path) fail("{} is not beside the program", file_name);
    return load(path->string());
}

}  // namespace tandem::ops
