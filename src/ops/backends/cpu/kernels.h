// The seam between the code that divides work and the code that does it. A kernel does one task on one thread.
// Each family's cpu/kernels/ is compiled once for each instruction set, and each build fills the family's `Kernels`.
#pragma once

#include <cstddef>
#include <cstdint>
#include "base/portable.h"
#include "ops/backends/cpu/instruction_set.h"

namespace tandem::ops::cpu {

// Every float sum has this many lanes, and a quantised product handles this many weight rows side by side.
constexpr int lanes = 16;

// One thread's memory for one task.
struct Workspace {
    static constexpr size_t capacity = size_t(768) << 10;

    uint64_t packed_job;     // the ProductJob::serial whose input `bytes` still holds
    const void* prefetched;  // the weights after those of the last streaming task
    alignas(64) std::byte bytes[capacity];
};

struct Range {
    int begin, end;

    [[nodiscard]] TANDEM_PORTABLE int size() const { return end - begin; }
};

// After a family's `struct Kernels`, this declares the table of each build, and kernels_for to choose among them.
#define TANDEM_KERNEL_TABLE(set)  \
    namespace set {               \
    extern const Kernels kernels; \
    }
#if defined(__x86_64__)
#define TANDEM_KERNEL_TABLES                                                    \
    TANDEM_KERNEL_TABLE(portable)                                               \
    TANDEM_KERNEL_TABLE(avx2)                                                   \
    TANDEM_KERNEL_TABLE(avx_vnni)                                               \
    TANDEM_KERNEL_TABLE(avx512)                                                 \
    inline const Kernels& kernels_for(InstructionSet set) {                     \
        if (set == InstructionSet::Avx512) return avx512::kernels;              \
        if (set == InstructionSet::AvxVnni) return avx_vnni::kernels;           \
        return set == InstructionSet::Avx2 ? avx2::kernels : portable::kernels; \
    }
#elif defined(__aarch64__)
#define TANDEM_KERNEL_TABLES                                                    \
    TANDEM_KERNEL_TABLE(portable)                                               \
    TANDEM_KERNEL_TABLE(neon)                                                   \
    TANDEM_KERNEL_TABLE(i8mm)                                                   \
    inline const Kernels& kernels_for(InstructionSet set) {                     \
        if (set == InstructionSet::I8mm) return i8mm::kernels;                  \
        return set == InstructionSet::Neon ? neon::kernels : portable::kernels; \
    }
#else
#define TANDEM_KERNEL_TABLES      \
    TANDEM_KERNEL_TABLE(portable) \
    inline const Kernels& kernels_for(InstructionSet /*set*/) { return portable::kernels; }
#endif

}  // namespace tandem::ops::cpu
