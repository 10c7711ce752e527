#include "backend/devices/devices.h"

#include <algorithm>
#include <charconv>

#include "backend/cpu/cpu.h"
#include "backend/devices/loader.h"
#include "base/error.h"
#include "base/format.h"
#include "base/program.h"

namespace tandem::backend {
namespace {

struct Gpus {
    const GpuModule* module = nullptr;
    std::vector<DeviceInfo> devices;
    std::string why_none;
};

Gpus find_cuda_gpus() {
    try {
        const GpuModule& module = load_gpu_module("libtandem_cuda.so", program_folder());
        std::vector<DeviceInfo> devices = module.list();
        if (devices.empty()) fail("CUDA found no device");
        return {&module, std::move(devices), ""};
    } catch (const RunError& error) {
        return {nullptr, {}, error.what()};
    }
}

// The N of "kind:N", 0 for the kind alone, or nothing for any other id.
std::optional<unsigned> index_in(std::string_view id, std::string_view kind) {
    if (id == kind) return 0;
    if (!id.starts_with(kind) || id[kind.size()] != ':') return std::nullopt;
    const char* last = id.data() + id.size();
    unsigned index = 0;
    const auto [end, error] = std::from_chars(id.data() + kind.size() + 1, last, index);
    if (error != std::errc() || end != last) return std::nullopt;
    return index;
}

std::unique_ptr<Backend> open_cpu(int threads, std::optional<int> half) {
    return cpu::make_backend({threads, std::nullopt, half});
}

std::unique_ptr<Backend> open_cuda(std::string_view id, unsigned index) {
    const Gpus gpus = find_cuda_gpus();
    if (gpus.devices.empty()) refuse("the device {} is not available: {}", id, gpus.why_none);
    if (index >= gpus.devices.size())
        refuse("the device {} is not available: the last is {}", id, gpus.devices.back().id);
    return gpus.module->open(int(index));
}

std::unique_ptr<Backend> open_best(int threads, std::optional<int> half) {
    const Gpus gpus = find_cuda_gpus();
    if (gpus.devices.empty()) return open_cpu(threads, half);
    const auto best = std::max_element(gpus.devices.begin(), gpus.devices.end(),
                                       [](const auto& a, const auto& b) { return a.free_bytes < b.free_bytes; });
    return gpus.module->open(int(best - gpus.devices.begin()));
}

}  // namespace

DeviceList list_devices() {
    Gpus gpus = find_cuda_gpus();
    gpus.devices.push_back(cpu::describe());
    return {std::move(gpus.devices), std::move(gpus.why_none)};
}

std::unique_ptr<Backend> open_device(std::string_view id, int threads, std::optional<int> half) {
    if (id == "auto") return open_best(threads, half);
    if (id == "cpu") return open_cpu(threads, half);
    if (const auto index = index_in(id, "cuda")) return open_cuda(id, *index);
    if (index_in(id, "hip")) refuse("the device {} is not available: this build has no HIP back end", id);
    refuse("unknown device '{}'; use auto, cpu, cuda or cuda:N", printable(id));
}

}  // namespace tandem::backend
