#include "device/cpu/allowance.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace tandem::device::cpu {
namespace {

using std::filesystem::path;

// The number at `index` in a file of numbers. "max" and -1, which both mean no limit, give none.
std::optional<uint64_t> number_in(const path& file, int index = 0) {
    std::ifstream in(file);
    int64_t number = -1;
    for (int i = 0; i <= index; ++i) in >> number;
    return in && number >= 0 ? std::optional<uint64_t>(number) : std::nullopt;
}

// The number after `key` in a file with one key on each line.
std::optional<uint64_t> field_in(const path& file, std::string_view key) {
    std::ifstream in(file);
    for (std::string line; std::getline(in, line);) {
        std::istringstream words(line);
        std::string name;
        uint64_t number = 0;
        if (words >> name >> number && name == key) return number;
    }
    return std::nullopt;
}

// The folders of the process's groups and of their ancestors, all of whose limits apply. In a container the top
// folder is often the process's own group, and the others do not exist.
std::vector<path> group_folders(const path& root, const std::string& controller) {
    std::vector<path> folders;
    std::ifstream in(root / "proc/self/cgroup");
    for (std::string line; std::getline(in, line);) {
        std::istringstream fields(line);
        std::string id, controllers, group;
        if (!std::getline(fields, id, ':') || !std::getline(fields, controllers, ':') || !std::getline(fields, group))
            continue;
        const bool unified = controllers.empty();
        if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
        folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
        for (const path& name : path(group).relative_path()) {
            if (name == "..") break;
            folders.push_back(folders.back() / name);
        }
    }
    return folders;
}

void limit_processors(Allowance& allowance, std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (quota.value_or(0) == 0 || period.value_or(0) == 0) return;
    const double processors = double(*quota) / double(*period);
    allowance.processors = std::min(allowance.processors.value_or(processors), processors);
}

struct MemoryFiles {
    const char* limit;
    const char* usage;
    const char* active_cache;
    const char* inactive_cache;
};

void limit_memory(Allowance& allowance, const path& folder, const MemoryFiles& files) {
    const std::optional<uint64_t> limit = number_in(folder / files.limit);
    if (!limit) return;
    const uint64_t usage = number_in(folder / files.usage).value_or(0);
    const uint64_t cache = field_in(folder / "memory.stat", files.active_cache).value_or(0) +
                           field_in(folder / "memory.stat", files.inactive_cache).value_or(0);
    const uint64_t held = usage - std::min(usage, cache);
    allowance.total_bytes = std::min(allowance.total_bytes, *limit);
    allowance.free_bytes = std::min(allowance.free_bytes, *limit - std::min(*limit, held));
}

}  // namespace

Allowance read_allowance(const path& root) {
    const uint64_t physical_kib = uint64_t(sysconf(_SC_PHYS_PAGES)) * uint64_t(sysconf(_SC_PAGESIZE)) / 1024;
    const uint64_t total_kib = field_in(root / "proc/meminfo", "MemTotal:").value_or(physical_kib);
    Allowance allowance;
    allowance.total_bytes = total_kib * 1024;
    allowance.free_bytes = field_in(root / "proc/meminfo", "MemAvailable:").value_or(total_kib) * 1024;

    for (const path& folder : group_folders(root, "cpu")) {
        limit_processors(allowance, number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
        limit_processors(allowance, number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
    }
    for (const path& folder : group_folders(root, "memory")) {
        limit_memory(allowance, folder, {"memory.max", "memory.current", "active_file", "inactive_file"});
        limit_memory(allowance, folder,
                     {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"});
    }
    return allowance;
}

}  // namespace tandem::device::cpu
