// What the system and a container's control groups, of either version, allow this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tandem::device::cpu {

struct Allowance {
    std::optional<double> processors;  // the quota of processor time, if there is one
    uint64_t total_bytes = 0;
    uint64_t free_bytes = 0;  // includes the file cache, which the system gives up on demand
};

// Reads proc/ and sys/fs/cgroup/ under `root`. A file that is absent or makes no sense sets no limit.
Allowance read_allowance(const std::filesystem::path& root = "/");

}  // namespace tandem::device::cpu
