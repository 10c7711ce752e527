#include "ops/backends/devices/devices.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/program.h"
#include "ops/backends/cpu/cpu.h"
#include "ops/backends/devices/loader.h"

namespace tandem::ops {
namespace {

struct Vendor {
    std::string_view kind, architecture_prefix, toolkit;

    [[nodiscard]] std::string file() const { return fmt::format("libtandem_{}.so", kind); }
};

constexpr Vendor vendors[] = {{"cuda", "sm_", "nvcc"}, {"hip", "gfx", "ROCm"}};

struct Gpus {
    const GpuModule* module = nullptr;
    std::vector<DeviceInfo> devices{};
    std::string why_none{};
    bool installed = true;
};

Gpus find_gpus(const Vendor& vendor) {
    if (!find_gpu_module(vendor.file(), program_folder()))
        return {.why_none = fmt::format("{} is not beside the program; it is built only where {} is installed",
                                        vendor.file(), vendor.toolkit),
                .installed = false};
    try {
        const GpuModule& module = load_gpu_module(vendor.file(), program_folder());
        return {&module, module.list()};
    } catch (const RunError& error) {
        return {.why_none = error.what()};
    }
}

// The N of "kind:N".
std::optional<unsigned> index_in(std::string_view id, std::string_view kind) {
    if (!id.starts_with(kind) || !id.substr(kind.size()).starts_with(':')) return std::nullopt;
    const char* last = id.data() + id.size();
    unsigned index = 0;
    const auto [end, error] = std::from_chars(id.data() + kind.size() + 1, last, index);
    if (error != std::errc() || end != last) return std::nullopt;
    return index;
}

bool is_architecture(std::string_view id, std::string_view prefix) {
    return id.starts_with(prefix) && id.size() > prefix.size() && id.size() <= prefix.size() + 4 &&
           id.find_first_not_of("0123456789abcdef", prefix.size()) == std::string_view::npos;
}

const Vendor& vendor_of(std::string_view id) {
    for (const Vendor& vendor : vendors)
        if (id == vendor.kind || index_in(id, vendor.kind) || is_architecture(id, vendor.architecture_prefix))
            return vendor;
    refuse("unknown device '{}'; use auto, cpu, cuda:N, hip:N or an architecture such as gfx1151", printable(id));
}

std::unique_ptr<Backend> open_gpu(std::string_view id) {
    const Vendor& vendor = vendor_of(id);
    const Gpus gpus = find_gpus(vendor);
    if (gpus.devices.empty()) refuse("the device {} is not available: {}", id, gpus.why_none);
    std::string present;
    for (const DeviceInfo& device : gpus.devices) {
        if (names(id, device)) return gpus.module->open(int(index_in(device.id, vendor.kind).value()));
        present += fmt::format("{}{} ({})", present.empty() ? "" : ", ", device.id, device.architecture);
    }
    refuse("the device {} is not available: there is only {}", id, present);
}

}  // namespace

DeviceList list_devices() {
    DeviceList list;
    for (const Vendor& vendor : vendors) {
        const Gpus gpus = find_gpus(vendor);
        list.devices.insert(list.devices.end(), gpus.devices.begin(), gpus.devices.end());
        if (gpus.devices.empty() && gpus.installed) list.unused.push_back(gpus.why_none);
    }
    if (list.devices.empty()) {
        for (const std::string& reason : std::exchange(list.unused, {}))
            list.without_gpu += (list.without_gpu.empty() ? "" : "; ") + reason;
        if (list.without_gpu.empty())
            list.without_gpu = "no GPU module is beside the program; one is built where nvcc or ROCm is installed";
    }
    list.devices.push_back(cpu::describe());
    return list;
}

bool names(std::string_view id, const DeviceInfo& device) {
    if (id == "cpu") return device.id == id;
    const Vendor& vendor = vendor_of(id);
    const std::optional<unsigned> index = index_in(device.id, vendor.kind);
    return index && (id == vendor.kind || id == device.architecture || index_in(id, vendor.kind) == index);
}

std::unique_ptr<Backend> open_device(std::string_view id, int threads, std::optional<int> half) {
    if (id == "cpu") return cpu::make_backend({threads, std::nullopt, half});
    if (id != "auto") return open_gpu(id);
    const auto merit = [](const DeviceInfo& of) { return std::tuple(of.id != "cpu", !of.integrated, of.free_bytes); };
    return open_device(std::ranges::max(list_devices().devices, {}, merit).id, threads, half);
}

}  // namespace tandem::ops
