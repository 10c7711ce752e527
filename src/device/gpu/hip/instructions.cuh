// Every instruction that only AMD has, for waves of 32 lanes. All else that AMD's GPUs run is also built for CUDA, over
// a model of this file, and tested there.
#pragma once

#include <hip/hip_runtime.h>

#include "base/portable.h"
#include "device/gpu/hip/fragments.h"

// Kernel arguments lie in constant memory anyway.
#ifndef __grid_constant__
#define __grid_constant__
#endif

namespace tandem::device::gpu::amd {

struct Wave {
#ifdef __GFX12__
    static constexpr Generation generation = Generation::Rdna4;
#else
    static constexpr Generation generation = Generation::Rdna3;
#endif

    TANDEM_DEVICE int lane() const { return int(__builtin_amdgcn_workitem_id_x() % warp_size); }

    TANDEM_DEVICE uint32_t from_lane(uint32_t word, int source) const {
        return __builtin_amdgcn_ds_bpermute(4 * (source & (warp_size - 1)), int(word));
    }

    // Within 16 lanes the operand itself can come from the partner (DPP's row_xmask).
    TANDEM_DEVICE uint32_t from_partner(uint32_t word, int lane_xor) const {
        switch (lane_xor) {
            case 1: return __builtin_amdgcn_update_dpp(0, int(word), 0x161, 15, 15, true);
            case 2: return __builtin_amdgcn_update_dpp(0, int(word), 0x162, 15, 15, true);
            case 4: return __builtin_amdgcn_update_dpp(0, int(word), 0x164, 15, 15, true);
            case 8: return __builtin_amdgcn_update_dpp(0, int(word), 0x168, 15, 15, true);
            default: return from_lane(word, lane() ^ lane_xor);
        }
    }

    // Reads the word of lane ^ 16. The compiler cannot see that two calls are alike, so it never keeps the result for
    // later.
    TANDEM_DEVICE uint32_t from_other_half(uint32_t word) const {
        uint32_t first_eight = 0x76543210;
        asm volatile("" : "+s"(first_eight));
        return __builtin_amdgcn_permlanex16(word, word, first_eight, 0xfedcba98, true, false);
    }

    // The dot product of four signed bytes, added to `sum`.
    TANDEM_DEVICE uint32_t dot(uint32_t a, uint32_t b, uint32_t sum) const {
        return __builtin_amdgcn_sudot4(true, int(a), true, int(b), int(sum), false);
    }

    template <Element E, int Count>
    TANDEM_DEVICE Words<8> multiply(Words<Count> a, Words<Count> b, Words<8> c) const {
        static_assert(Count == operand_words<generation, E>);
        using Value =
            std::conditional_t<E == Element::Int8, int, std::conditional_t<E == Element::Half, _Float16, short>>;
        using Sum = std::conditional_t<E == Element::Int8, int, float>;
        typedef Value Operand __attribute__((ext_vector_type(sizeof a / sizeof(Value))));
        typedef Sum Sums __attribute__((ext_vector_type(8)));
        const auto x = __builtin_bit_cast(Operand, a), y = __builtin_bit_cast(Operand, b);
        auto sums = __builtin_bit_cast(Sums, c);
#ifdef __GFX12__
        if constexpr (E == Element::Int8)
            sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x, true, y, sums, false);
        if constexpr (E == Element::Half) sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, sums);
        if constexpr (E == Element::Bfloat) sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, sums);
#else
        if constexpr (E == Element::Int8)
            sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x, true, y, sums, false);
        if constexpr (E == Element::Half) sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, sums);
        if constexpr (E == Element::Bfloat) sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, sums);
#endif
        return __builtin_bit_cast(Words<8>, sums);
    }
};

template <Element E, int Parts>
TANDEM_DEVICE Words<4> multiply(Words<2 * Parts> left, Words<Parts> right) {
    const Words<4> product = multiply_fragments<E>(Wave(), left, right);
    // Left to itself, the scheduler starts so many of these at once that registers spill.
    __builtin_amdgcn_sched_barrier(0);
    return product;
}

// Byte i of the result is the byte of low, then high, that byte i of the selectors names.
TANDEM_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
    return __builtin_amdgcn_perm(high, low, selectors);
}

TANDEM_DEVICE float from_half(uint16_t bits) { return float(__builtin_bit_cast(_Float16, bits)); }
TANDEM_DEVICE uint16_t to_half(float value) { return __builtin_bit_cast(uint16_t, _Float16(value)); }

}  // namespace tandem::device::gpu::amd

namespace tandem::device::gpu {

// The counter runs at 100 MHz.
TANDEM_DEVICE uint64_t clock_nanoseconds() {
    constexpr int get_real_time = 0x83;
    return 10 * __builtin_amdgcn_s_sendmsg_rtnl(get_real_time);
}

TANDEM_DEVICE uint32_t lanes_where(bool condition) { return __builtin_amdgcn_ballot_w32(condition); }

TANDEM_DEVICE void sync_warp() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Only accesses at the system's scope are sure to pass all of the GPU's caches.
TANDEM_DEVICE uint32_t load_flag(const uint32_t* flag) {
    return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}

TANDEM_DEVICE void store_flag(uint32_t* flag, uint32_t value) {
    __hip_atomic_store(flag, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

TANDEM_DEVICE uint4 load_afresh(const uint4* from) {
    const auto* pairs = reinterpret_cast<const uint64_t*>(from);
    const uint64_t low = __hip_atomic_load(pairs, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
    const uint64_t high = __hip_atomic_load(pairs + 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
    return {uint32_t(low), uint32_t(low >> 32), uint32_t(high), uint32_t(high >> 32)};
}

// Sleeps for some hundred cycles. An integrated GPU that spins takes power and memory bandwidth from the owner that it
// waits for.
TANDEM_DEVICE void pause_briefly() { __builtin_amdgcn_s_sleep(8); }

// A pointer from a table would otherwise be read by the slower instruction that also serves shared memory.
template <class Vector>
TANDEM_DEVICE Vector load_weights(const Vector* from) {
    typedef uint32_t Native __attribute__((ext_vector_type(sizeof(Vector) / 4)));
    using Global = const Native __attribute__((address_space(1)));
    const Native loaded = *(Global*)(from);
    return read_unaligned<Vector>(&loaded);
}

TANDEM_DEVICE float4 settled(float4 value) {
    float x = value.x, y = value.y, z = value.z, w = value.w;
    asm volatile("" : "+v"(x), "+v"(y), "+v"(z), "+v"(w));
    return {x, y, z, w};
}

TANDEM_DEVICE uint32_t scale_halves(uint32_t pair, uint32_t factors) {
    using Halves = _Float16 __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(uint32_t, __builtin_bit_cast(Halves, pair) * __builtin_bit_cast(Halves, factors));
}

TANDEM_DEVICE float device_exponential(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504F); }
TANDEM_DEVICE float device_divide(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
TANDEM_DEVICE float device_exp2(float x) { return __builtin_amdgcn_exp2f(x); }

}  // namespace tandem::device::gpu
