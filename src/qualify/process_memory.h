// A process's anonymous memory, resident or swapped, which leaves out mapped files.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace tandem::qualify {

// Walks the page tables. With 57 GiB of cold experts that took a core 0.3 s, so it is not for while a step is timed.
uint64_t exact_anonymous_bytes(pid_t process);
// From the kernel's counters, which cost nothing and may lag by some pages for each core.
uint64_t counted_anonymous_bytes(pid_t process);

}  // namespace tandem::qualify
