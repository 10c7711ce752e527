#include "ops/backends/devices/devices.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "ops/backends/cpu/cpu.h"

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

Gpus find_gpus(const Vendor& vendor, ModuleSource modules) {
    try {
        if (const GpuModule* module = modules(vendor.file())) return {module, module->list()};
    } catch (const RunError& error) {
        return {.why_none = error.what()};
    }
    return {.why_none = fmt::format("{} is not beside the program; it is built only where {} is installed",
                                    vendor.file(), vendor.toolkit),
            .installed = false};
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

int index_of(std::string_view id) { return int(index_in(id, vendor_of(id).kind).value()); }

// A sole GPU is about to be used, and making its context twice would only delay the start.
DeviceInfo opened_info(const GpuModule& module, const DeviceInfo& gpu, bool sole) {
    if (sole) return module.open(index_of(gpu.id), {})->info();
    DeviceInfo info;
    module.visit(index_of(gpu.id), [&](Backend& opened) { info = opened.info(); });
    return info;
}

}  // namespace

std::vector<DeviceInfo> present_gpus(ModuleSource modules) {
    std::vector<DeviceInfo> present;
    for (const Vendor& vendor : vendors)
        std::ranges::copy(find_gpus(vendor, modules).devices, std::back_inserter(present));
    return present;
}

DeviceList list_devices(const GpuFilter& wanted, ModuleSource modules) {
    const bool sole = present_gpus(modules).size() == 1;
    DeviceList list;
    for (const Vendor& vendor : vendors) {
        const Gpus gpus = find_gpus(vendor, modules);
        if (gpus.devices.empty() && gpus.installed) list.unused.push_back(gpus.why_none);
        for (const DeviceInfo& gpu : gpus.devices) {
            if (wanted && !wanted(gpu)) continue;
            try {
                list.devices.push_back(opened_info(*gpus.module, gpu, sole));
            } catch (const std::runtime_error& error) {
                list.skipped.push_back(fmt::format("{} ({}) is skipped: {}", gpu.id, gpu.name, error.what()));
            }
        }
    }
    if (list.devices.empty()) {
        if (!list.skipped.empty()) list.without_gpu = "none can be opened";
        for (const std::string& reason : std::exchange(list.unused, {}))
            list.without_gpu += (list.without_gpu.empty() ? "" : "; ") + reason;
        if (list.without_gpu.empty())
            list.without_gpu = "no GPU module is beside the program; one is built where nvcc or ROCm is installed";
    }
    list.devices.push_back(cpu::describe());
    return list;
}

std::string roomiest(const DeviceList& list) {
    const auto merit = [](const DeviceInfo& of) { return std::tuple(of.id != "cpu", !of.integrated, of.free_bytes); };
    return std::ranges::max(list.devices, {}, merit).id;
}

bool names(std::string_view id, const DeviceInfo& device) {
    if (id == "cpu") return device.id == id;
    const Vendor& vendor = vendor_of(id);
    const std::optional<unsigned> index = index_in(device.id, vendor.kind);
    return index && (id == vendor.kind || id == device.architecture || index_in(id, vendor.kind) == index);
}

std::unique_ptr<Backend> open_gpu(std::string_view id, const GpuOptions& options, ModuleSource modules) {
    const Gpus gpus = find_gpus(vendor_of(id), modules);
    std::string reason = gpus.why_none, present;
    for (const DeviceInfo& gpu : gpus.devices) {
        present += fmt::format("{}{} ({})", present.empty() ? "" : ", ", gpu.id, gpu.architecture);
        try {
            if (names(id, gpu)) return gpus.module->open(index_of(gpu.id), options);
        } catch (const std::runtime_error& error) {
            if (reason.empty()) reason = error.what();
        }
    }
    refuse("the device {} is not available: {}", id, reason.empty() ? "there is only " + present : reason);
}

std::unique_ptr<Backend> open_device(std::string_view id, int threads, device::cpu::CoreShare share) {
    if (id == "cpu") return cpu::make_backend({threads, std::nullopt, share});
    return id == "auto" ? open_device(roomiest(list_devices()), threads, share) : open_gpu(id);
}

double read_rate_of(const std::string& id, ModuleSource modules) {
    if (id == "cpu") return open_device(id)->measure_read_rate();
    const Gpus gpus = find_gpus(vendor_of(id), modules);
    if (gpus.module == nullptr) fail("{}", gpus.why_none);
    double rate = 0;
    gpus.module->visit(index_of(id), [&](Backend& opened) { rate = opened.measure_read_rate(); });
    return rate;
}

}  // namespace tandem::ops
