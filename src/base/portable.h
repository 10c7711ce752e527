// For the small functions that the host and the GPU compile from one source.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define TANDEM_PORTABLE __host__ __device__ __forceinline__
#else
#define TANDEM_PORTABLE [[gnu::always_inline]] inline
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define TANDEM_ON_DEVICE 1
#endif

namespace tandem {

template <class T>
TANDEM_PORTABLE T read_unaligned(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);  // HIP's own memcpy moves single bytes
    return value;
}

TANDEM_PORTABLE uint32_t bits_of(float value) { return read_unaligned<uint32_t>(&value); }
TANDEM_PORTABLE float float_of(uint32_t bits) { return read_unaligned<float>(&bits); }

template <class T>
TANDEM_PORTABLE constexpr T divide_up(T value, T unit) {
    return (value + unit - 1) / unit;
}

template <class T>
TANDEM_PORTABLE constexpr T round_up(T value, T unit) {
    return divide_up(value, unit) * unit;
}

}  // namespace tandem
