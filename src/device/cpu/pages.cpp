#include "device/cpu/pages.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/format.h"
#include "base/portable.h"
#include "device/cpu/topology.h"

namespace tandem::device::cpu {
namespace {

// Less than this stays in the caches, or is best near the thread that first touches it.
constexpr size_t interleaved_bytes = size_t{32} << 20;

}  // namespace

Memory allocate_pages(size_t bytes) {
    // A huge page must start on its own boundary. The spare addresses are never touched.
    const size_t length = bytes + huge_page_bytes;
    void* mapping =
        length > bytes ? mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (mapping == MAP_FAILED) fail("cannot allocate {} of system memory", format_bytes(bytes));
    const auto address = reinterpret_cast<uintptr_t>(mapping);
    std::byte* aligned = static_cast<std::byte*>(mapping) + (round_up(address, huge_page_bytes) - address);
    madvise(aligned, bytes, MADV_HUGEPAGE);  // only advice: small pages work too
    if (bytes >= interleaved_bytes) interleave_over_nodes(aligned, bytes);
    return {aligned, [mapping, length](std::byte* /*aligned*/) { munmap(mapping, length); }};
}

std::vector<std::byte> vector_in_huge_pages(size_t bytes) {
    std::vector<std::byte> zeros;
    zeros.reserve(bytes);
    void* first = zeros.data();
    if (size_t left = bytes; std::align(huge_page_bytes, huge_page_bytes, first, left) != nullptr)
        madvise(first, left / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
    zeros.resize(bytes);
    return zeros;
}

}  // namespace tandem::device::cpu
