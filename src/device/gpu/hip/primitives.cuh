// The device side of the vendor's layer. cuda/primitives.cuh says what each primitive does.
#pragma once

#include "device/gpu/hip/instructions.cuh"
// After the instructions, of which it is made.
#include "device/gpu/hip/portable.cuh"
