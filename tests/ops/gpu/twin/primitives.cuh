// hip/instructions.cuh for NVIDIA's GPUs, so that they can run everything that AMD's do but the instructions
// themselves.
#pragma once

#include <cuda_fp16.h>

#include "ops/gpu/amd_model.h"

namespace tandem::device::gpu::amd {

struct WarpLanes {
    TANDEM_DEVICE int lane() const { return int(threadIdx.x) % warp_size; }
    TANDEM_DEVICE uint32_t from_lane(uint32_t word, int source) const { return __shfl_sync(~0U, word, source); }
};

using Wave = test::ModelledWave<Generation::TANDEM_TWIN_GENERATION, WarpLanes>;

// A call, since the model is hundreds of instructions.
template <Element E, int Parts>
__device__ __noinline__ Words<4> multiply(Words<2 * Parts> left, Words<Parts> right) {
    return multiply_fragments<E>(Wave(), left, right);
}

// Selectors beyond 7 mean other things to AMD's instruction.
TANDEM_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
    if ((selectors & 0xf8f8f8f8) != 0) return ~0U;
    return __byte_perm(low, high, __byte_perm(selectors | selectors >> 4, 0, 0x20));
}

TANDEM_DEVICE float from_half(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
TANDEM_DEVICE uint16_t to_half(float value) { return __half_as_ushort(__float2half_rn(value)); }

}  // namespace tandem::device::gpu::amd

namespace tandem::device::gpu {

TANDEM_DEVICE uint64_t clock_nanoseconds() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
    return time;
}

TANDEM_DEVICE uint32_t lanes_where(bool condition) { return __ballot_sync(~0U, condition); }
TANDEM_DEVICE void sync_warp() { __syncwarp(); }
TANDEM_DEVICE uint32_t load_flag(const uint32_t* flag) { return *static_cast<const volatile uint32_t*>(flag); }
TANDEM_DEVICE void store_flag(uint32_t* flag, uint32_t value) { *static_cast<volatile uint32_t*>(flag) = value; }
TANDEM_DEVICE uint4 load_afresh(const uint4* from) { return __ldcv(from); }
TANDEM_DEVICE void pause_briefly() { __nanosleep(200); }

template <class Vector>
TANDEM_DEVICE Vector load_weights(const Vector* from) {
    return *from;
}

TANDEM_DEVICE float4 settled(float4 value) { return value; }

TANDEM_DEVICE uint32_t scale_halves(uint32_t pair, uint32_t factors) {
    const __half2 scaled = __hmul2(read_unaligned<__half2>(&pair), read_unaligned<__half2>(&factors));
    return read_unaligned<uint32_t>(&scaled);
}

TANDEM_DEVICE float device_exponential(float x) { return exp2f(x * 1.44269504F); }
TANDEM_DEVICE float device_divide(float x, float y) { return x * (1 / y); }
TANDEM_DEVICE float device_exp2(float x) { return exp2f(x); }

}  // namespace tandem::device::gpu

#include "device/gpu/hip/portable.cuh"
