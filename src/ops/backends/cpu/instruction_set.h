// The choice of kernels at run time.
#pragma once

#include "ops/backends/cpu/cpu.h"
#include "ops/backends/cpu/kernels.h"

namespace tandem::ops::cpu {

// The fastest, if none is wanted. Refuses an instruction set that the processor lacks.
const Kernels& kernels_for(std::optional<InstructionSet> wanted);

}  // namespace tandem::ops::cpu
