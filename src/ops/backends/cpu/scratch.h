// An operation's scratch on the CPU.
#pragma once

#include "device/cpu/pages.h"
#include "ops/arena.h"

namespace tandem::ops::cpu {

// `Buffers` is a struct of pointers that is constructed from an Arena and some sizes.
class Scratch {
public:
    template <class Buffers, class... Sizes>
    static size_t bytes(const Sizes&... sizes) {
        Arena counter;
        [[maybe_unused]] const Buffers buffers(counter, sizes...);
        return counter.used();
    }

    // Allocates only for buffers larger than all before them.
    template <class Buffers, class... Sizes>
    Buffers hold(const Sizes&... sizes) {
        if (const size_t needed = bytes<Buffers>(sizes...); needed > size_) {
            memory_ = device::cpu::allocate_pages(needed);
            size_ = needed;
        }
        Arena arena(memory_.get());
        return Buffers(arena, sizes...);
    }

private:
    device::Memory memory_;
    size_t size_ = 0;
};

}  // namespace tandem::ops::cpu
