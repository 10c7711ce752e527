#include "ops/backends/devices/choice.h"

#include <algorithm>

namespace tandem::ops {
namespace {

// This much is left for the KV cache, the scratch and the driver.
constexpr uint64_t beside_weights = uint64_t{2} << 30;
// Rates this close count as equal, so that noise does not choose the main device, and with it the bits.
constexpr double nearly = 0.85;

std::vector<DeviceInfo> gpus_of(const Machine& machine, const GpuFilter& wanted = {}) {
    std::vector<DeviceInfo> devices = machine.list(wanted).devices;
    devices.pop_back();
    return devices;
}

template <class Wanted>
void prefer(std::vector<DeviceInfo>& devices, const Wanted& wanted) {
    if (devices.size() > 1 && std::ranges::any_of(devices, wanted)) std::erase_if(devices, std::not_fn(wanted));
}

}  // namespace

std::string choose_main(const Machine& machine, MainNeeds needs, std::string_view taken) {
    std::vector<DeviceInfo> gpus = gpus_of(machine);
    if (gpus.empty()) return "cpu";
    const auto holds = [&](const DeviceInfo& gpu, uint64_t bytes) {
        return machine.room(gpu).bytes >= bytes + beside_weights;
    };
    if (const auto second = std::ranges::find_if(
            gpus, [&](const DeviceInfo& gpu) { return taken != "none" && taken != "auto" && names(taken, gpu); });
        second != gpus.end() && gpus.size() > 1)
        gpus.erase(second);
    prefer(gpus, [&](const DeviceInfo& gpu) { return holds(gpu, needs.least); });
    if (std::ranges::any_of(gpus, [&](const DeviceInfo& gpu) { return !gpu.integrated && holds(gpu, needs.all); }))
        prefer(gpus, [&](const DeviceInfo& gpu) { return holds(gpu, needs.all); });

    // A GPU that is nearly full is in use, and is not disturbed by a measurement.
    if (gpus.size() > 1 && holds(gpus.front(), needs.least)) {
        double best = 0;
        for (const DeviceInfo& gpu : gpus) best = std::max(best, machine.read_rate(gpu.id));
        prefer(gpus, [&](const DeviceInfo& gpu) { return machine.read_rate(gpu.id) >= nearly * best; });
        prefer(gpus, [](const DeviceInfo& gpu) { return !gpu.integrated; });
    }
    return std::ranges::max(gpus, {}, [&](const DeviceInfo& gpu) { return machine.room(gpu).bytes; }).id;
}

std::string choose_second(const Machine& machine, const std::string& main, uint64_t cold_bytes) {
    if (main == "cpu") return "cpu";
    const auto is_candidate = [&](const DeviceInfo& gpu) { return gpu.integrated && gpu.id != main; };
    for (const DeviceInfo& gpu : gpus_of(machine, is_candidate)) {
        if (machine.room(gpu).bytes < cold_bytes + beside_weights) continue;
        // Both read the same memory, and at equal rates the GPU multiplies far faster.
        if (machine.read_rate(gpu.id) >= nearly * machine.read_rate("cpu")) return gpu.id;
    }
    return "cpu";
}

}  // namespace tandem::ops
