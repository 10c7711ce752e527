#include "ops/backends/devices/loader.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/program.h"

namespace tandem::ops {
namespace {

const GpuModule& load(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail("cannot load the GPU module: {}", dlerror());
    const auto entry = reinterpret_cast<decltype(&tandem_gpu_module)>(dlsym(library, "tandem_gpu_module"));
    if (entry == nullptr) fail("{} is not a GPU module", path);
    const GpuModule& module = *entry();
    if (module.interface_digest != gpu_interface_digest())
        fail("{} belongs to another build: its interface is {:016x}, not {:016x}", path, module.interface_digest,
             gpu_interface_digest());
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

const GpuModule* installed_module(std::string_view file_name) {
    return find_gpu_module(file_name, program_folder()) ? &load_gpu_module(file_name, program_folder()) : nullptr;
}

}  // namespace tandem::ops
