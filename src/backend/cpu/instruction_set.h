// The choice of kernels at run time.
#pragma once

#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels.h"

namespace tandem::backend::cpu {

// The fastest, if none is wanted. Refuses an instruction set that the processor lacks.
const Kernels& kernels_for(std::optional<InstructionSet> wanted);

}  // namespace tandem::backend::cpu
