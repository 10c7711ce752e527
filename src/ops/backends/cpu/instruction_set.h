// The choice of kernels at run time.
#pragma once

#include <optional>
#include <vector>

namespace tandem::ops::cpu {

// Avx2 also needs FMA and F16C. AvxVnni adds VNNI and GFNI to that, as in Intel's desktop processors since Alder Lake.
// Avx512 needs VNNI, VBMI and GFNI: Ice Lake, Zen 4 or later.
// Neon needs the dot-product instructions, which ARMv8.2 cores have, and I8mm the int8 matrix ones too.
enum class InstructionSet { Portable, Avx2, AvxVnni, Avx512, Neon, I8mm };

// Gives the sets that this processor runs, the fastest last.
std::vector<InstructionSet> supported_instruction_sets();
const char* name_of(InstructionSet instruction_set);

// Gives the fastest, if none is wanted. Refuses an instruction set that the processor lacks.
InstructionSet choose_instruction_set(std::optional<InstructionSet> wanted);

}  // namespace tandem::ops::cpu
