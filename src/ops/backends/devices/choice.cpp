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

std::vector<std::string> choose_others(const Machine& machine, const std::string& main, uint64_t cold_bytes) {
    if (main == "cpu") return {"cpu"};
    std::vector<DeviceInfo> gpus = gpus_of(machine, [&](const DeviceInfo& gpu) { return gpu.id != main; });
    std::erase_if(gpus, [&](const DeviceInfo& gpu) {
        if (!gpu.integrated && gpu.free_bytes < gpu.total_bytes / 2) return true;
        // Where it reads the CPU's memory at the CPU's rate, a GPU still multiplies far faster.
        return machine.room(gpu).bytes <= beside_weights ||
               machine.read_rate(gpu.id) < nearly * machine.read_rate("cpu");
    });
    std::ranges::stable_sort(gpus, std::greater(), [&](const DeviceInfo& gpu) { return machine.read_rate(gpu.id); });
    std::vector<std::string> chosen;
    for (const DeviceInfo& gpu : gpus) {
        const Room room = machine.room(gpu);
        const uint64_t held = std::min(cold_bytes, room.bytes - beside_weights);
        // Experts that overflow need the host's memory for the disk tier's cache.
        if (room.in_host_memory && held < cold_bytes) continue;
        chosen.push_back(gpu.id);
        cold_bytes -= held;
        if (cold_bytes == 0) return chosen;
    }
    chosen.emplace_back("cpu");
    return chosen;
}

}  // namespace tandem::ops
