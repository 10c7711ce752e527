// For functions that run on a GPU. Those that only move values between lanes are also run by a model on the host.
#pragma once

#if defined(__CUDACC__) || defined(__HIPCC__)
#define TANDEM_DEVICE __device__ __forceinline__
#define TANDEM_UNROLL _Pragma("unroll")
#else
#define TANDEM_DEVICE inline
#define TANDEM_UNROLL
#endif

namespace tandem::device::gpu {

constexpr int warp_size = 32;

}  // namespace tandem::device::gpu
