#include "ops/backends/cpu/instruction_set.h"

#include <algorithm>

#include "base/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tandem::ops::cpu {

std::vector<InstructionSet> supported_instruction_sets() {
    std::vector<InstructionSet> supported = {InstructionSet::Portable};
#ifdef __x86_64__
    // The compiler's test also asks whether the system saves the wide registers. Not every compiler's knows F16C
    // or AVX-VNNI.
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
    if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return supported;
    supported.push_back(InstructionSet::Avx2);
    const bool vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
    if (vnni && __builtin_cpu_supports("gfni")) supported.push_back(InstructionSet::AvxVnni);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni") &&
        __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("gfni"))
        supported.push_back(InstructionSet::Avx512);
#elif defined(__aarch64__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return supported;
    supported.push_back(InstructionSet::Neon);
    if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) supported.push_back(InstructionSet::I8mm);
#endif
    return supported;
}

const char* name_of(InstructionSet instruction_set) {
    switch (instruction_set) {
        case InstructionSet::Avx2: return "avx2";
        case InstructionSet::AvxVnni: return "avx_vnni";
        case InstructionSet::Avx512: return "avx512";
        case InstructionSet::Neon: return "neon";
        case InstructionSet::I8mm: return "i8mm";
        default: return "portable";
    }
}

InstructionSet choose_instruction_set(std::optional<InstructionSet> wanted) {
    const std::vector<InstructionSet> supported = supported_instruction_sets();
    const InstructionSet chosen = wanted.value_or(supported.back());
    if (std::ranges::find(supported, chosen) == supported.end())
        refuse("this processor cannot run the {} kernels", name_of(chosen));
    return chosen;
}

}  // namespace tandem::ops::cpu
