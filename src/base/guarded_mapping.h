// A read-only mapping of a file that cannot kill the process.
#pragma once

#include "base/file.h"

namespace tandem {

// Reading a mapped page raises SIGBUS if the file has been truncated, or if its storage fails. A thread in the middle
// of a kernel cannot throw, so a handler replaces the whole mapping with zeros and lets it run on. The first mapping
// installs that handler, which passes every other SIGBUS to the one before it.
class GuardedMapping {
public:
    explicit GuardedMapping(const File& file);
    ~GuardedMapping();
    GuardedMapping(const GuardedMapping&) = delete;
    GuardedMapping& operator=(const GuardedMapping&) = delete;

    [[nodiscard]] std::span<const std::byte> bytes() const { return mapping_.bytes(); }
    // Returns whether the mapping has turned to zeros.
    [[nodiscard]] bool has_faulted() const;

    struct Range;

private:
    Mapping mapping_;
    Range& range_;
};

}  // namespace tandem
