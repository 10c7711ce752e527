#include "backend/devices/loader.h"

#include <dlfcn.h>

#include "base/error.h"

namespace tandem::backend {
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

const GpuModule& load_gpu_module(std::string_view file_name, const std::filesystem::path& folder) {
    for (const std::filesystem::path& path : {folder / file_name, folder / "../lib/tandem" / file_name}) {
        std::error_code unreadable;
        if (std::filesystem::exists(path, unreadable)) return load(path.string());
    }
    fail("{} is not beside the program; it is built only where nvcc is installed", file_name);
}

}  // namespace tandem::backend
