// A hardware profile: a machine's devices, and the settings and tables that suit it. docs/hardware.md has the format.
#pragma once

#include <optional>
#include <vector>

#include "device/info.h"

namespace tandem::device {

struct Profile {
    std::string name;                      // as it was asked for
    std::string sha256;                    // of its file, which holds its tables' checksums
    std::vector<DescribedDevice> devices;  // the GPUs, then the CPU; none if it only has settings

    // Each is the option of the same name.
    std::optional<std::string> device, expert_device, prefill, placement;
    std::optional<uint64_t> device_memory, expert_device_memory;
    std::optional<int> chunk, max_context, draft_width, hot_experts, threads;
    std::optional<std::string> hotness, decode_hotness, tuning;  // paths
};

// Takes a shipped profile's name, or a path. Refuses a bad file, and a table that does not have its checksum.
Profile read_profile(const std::string& name);

}  // namespace tandem::device
