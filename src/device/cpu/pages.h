// Memory straight from the system.
#pragma once

#include "ops/arena.h"
#include "ops/backend.h"

namespace tandem::ops::cpu {

constexpr size_t huge_page_bytes = size_t{2} << 20;

// Zeros that cost nothing until they are touched, in huge pages where the system has them. A large allocation
// is spread over the NUMA nodes.
Memory allocate_pages(size_t bytes);

// An operation's scratch. `Layout` is a struct of pointers that is constructed from an Arena and some sizes.
class Scratch {
public:
    template <class Layout, class... Sizes>
    static size_t bytes(const Sizes&... sizes) {
        Arena counter;
        [[maybe_unused]] const Layout layout(counter, sizes...);
        return counter.used();
    }

    // Allocates only for a layout larger than all before it.
    template <class Layout, class... Sizes>
    Layout hold(const Sizes&... sizes) {
        if (const size_t needed = bytes<Layout>(sizes...); needed > size_) {
            memory_ = allocate_pages(needed);
            size_ = needed;
        }
        Arena arena(memory_.get());
        return Layout(arena, sizes...);
    }

private:
    Memory memory_;
    size_t size_ = 0;
};

}  // namespace tandem::ops::cpu
