#include "backend/cpu/instruction_set.h"

#include <algorithm>

#include "base/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace tandem::backend::cpu {

std::vector<InstructionSet> supported_instruction_sets() {
    std::vector<InstructionSet> supported = {InstructionSet::Portable};
#ifdef __x86_64__
    // The compiler's test also asks whether the system saves the wide registers. Not every compiler's knows F16C.
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
    if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return supported;
    supported.push_back(InstructionSet::Avx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni") &&
        __builtin_cpu_supports("avx512vbmi"))
        supported.push_back(InstructionSet::Avx512);
    // Linux lends the tile registers only to a process that asks for them.
    constexpr unsigned amx_tile_and_int8 = 3U << 24;
    constexpr long request_permission = 0x1023, tile_data = 18;
    if (supported.back() == InstructionSet::Avx512 && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
        (edx & amx_tile_and_int8) == amx_tile_and_int8 && syscall(SYS_arch_prctl, request_permission, tile_data) == 0)
        supported.push_back(InstructionSet::Amx);
#endif
    return supported;
}

const char* name_of(InstructionSet instruction_set) {
    switch (instruction_set) {
        case InstructionSet::Avx2: return "avx2";
        case InstructionSet::Avx512: return "avx512";
        case InstructionSet::Amx: return "amx";
        default: return "portable";
    }
}

const Kernels& kernels_for(std::optional<InstructionSet> wanted) {
    const std::vector<InstructionSet> supported = supported_instruction_sets();
    const InstructionSet chosen = wanted.value_or(supported.back());
    if (std::ranges::find(supported, chosen) == supported.end())
        refuse("this processor cannot run the {} kernels", name_of(chosen));
#ifdef __x86_64__
    if (chosen == InstructionSet::Amx) return avx512::kernels_with_amx;
    if (chosen == InstructionSet::Avx512) return avx512::kernels;
    if (chosen == InstructionSet::Avx2) return avx2::kernels;
#endif
    return portable::kernels;
}

}  // namespace tandem::backend::cpu
