// A process's anonymous memory, resident or swapped, which leaves out mapped files.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace tandem::qualify {

// Walks the page tables. That takes a core 0.3 s for 57 GiB of cold experts, so avoid it while timing requests.
uint64_t exact_anonymous_bytes(pid_t process);
// Reads the kernel's counters, which is cheap, but they may lag by some pages for each core.
uint64_t counted_anonymous_bytes(pid_t process);

}  // namespace tandem::qualify
