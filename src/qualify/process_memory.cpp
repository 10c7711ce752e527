#include "qualify/process_memory.h"

#include <fstream>

#include "base/error.h"

namespace tandem::qualify {
namespace {

// Returns 0 where the system has no such file or line.
uint64_t sum_of_lines(pid_t process, const char* file, std::string_view resident, std::string_view swapped) {
    std::ifstream lines(fmt::format("/proc/{}/{}", process, file));
    uint64_t bytes = 0;
    for (std::string line; std::getline(lines, line);)
        if (line.starts_with(resident) || line.starts_with(swapped))
            bytes += std::stoull(line.substr(line.find(':') + 1)) << 10;
    return bytes;
}

}  // namespace

uint64_t exact_anonymous_bytes(pid_t process) {
    for (const char* file : {"smaps_rollup", "smaps"})
        if (const uint64_t bytes = sum_of_lines(process, file, "Anonymous:", "Swap:"); bytes > 0) return bytes;
    fail("cannot read the server's memory from /proc");
}

uint64_t counted_anonymous_bytes(pid_t process) {
    const uint64_t bytes = sum_of_lines(process, "status", "RssAnon:", "VmSwap:");
    return bytes > 0 ? bytes : exact_anonymous_bytes(process);
}

}  // namespace tandem::qualify
