// `tandem devices`
#include "ops/backends/devices/devices.h"

#include <fmt/core.h>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace tandem::cli {

void devices() {
    const ops::DeviceList list = ops::list_devices();
    print(fmt::format("{:<8}{:>11}{:>11}{:>14}  {}\n", "device", "memory", "free", "reads", "name"));
    for (const device::DeviceInfo& device : list.devices) {
        const double rate = ops::read_rate_of(device.id);
        const std::string kind = device.architecture.empty() ? ""
                                                             : fmt::format(" ({}{})", device.architecture,
                                                                           device.integrated ? ", integrated" : "");
        print(fmt::format("{:<8}{:>11}{:>11}{:>9.1f} GB/s  {}{}\n", device.id, format_bytes(device.total_bytes),
                          format_bytes(device.free_bytes), rate / 1e9, device.name, kind));
    }
    for (const std::string& note : list.skipped) log(note);
    for (const std::string& reason : list.unused) log(reason);
    if (!list.without_gpu.empty()) log("no GPU: " + list.without_gpu);
}

}  // namespace tandem::cli
