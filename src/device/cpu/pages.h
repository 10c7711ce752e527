// Memory straight from the system.
#pragma once

#include <vector>

#include "device/device.h"

namespace tandem::device::cpu {

constexpr size_t huge_page_bytes = size_t{2} << 20;

// Allocates zeros that cost nothing until they are touched, in huge pages where the system has them. A large allocation
// is spread over the NUMA nodes.
Memory allocate_pages(size_t bytes);

// Gives zeros in huge pages where they fit. Faulting a few megabytes in by small pages takes longer than a step.
std::vector<std::byte> vector_in_huge_pages(size_t bytes);

}  // namespace tandem::device::cpu
