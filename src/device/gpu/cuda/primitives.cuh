// The device side of the vendor's layer: every instruction that only NVIDIA has. A warp is 32 lanes.
//
// In the MMA instructions a lane is (g, t) = (lane / 4, lane % 4). It holds a quarter of rows g and g + 8 of the
// left matrix (x and z, y and w), the same quarter of column g of the right one, and the results of rows g and g + 8
// for columns 2t and 2t + 1.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "device/gpu/device_code.h"

namespace tandem::device::gpu {

// Whether a block has only 64 KiB, as on AMD's GPUs.
constexpr bool small_shared_memory = false;
// Whether the next weights can wait in registers while these are multiplied.
constexpr bool spare_registers = true;
// Whether a copy into shared memory goes on while the thread computes.
constexpr bool copies_in_background = true;
// Whether an int8 product gains from the promise `one_column`.
constexpr bool one_column_is_cheaper = false;

// Programmatic dependent launch (PDL): lets the next kernel start early. That kernel may read weights, the step's
// rows and what was written before its graph began, and nothing else, until it has waited.
TANDEM_DEVICE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns when all earlier kernels have finished. Every kernel calls it, so that the order is transitive.
TANDEM_DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The counter makes a block's writes visible to a block that waits for it. See ops/backends/gpu/dependent_launch.h.
TANDEM_DEVICE void count_finished(uint32_t* counter) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

// An acquiring load invalidates the L1 cache, which other blocks share, so the loop spins on relaxed loads.
TANDEM_DEVICE void wait_for_count(const uint32_t* counter, uint32_t count) {
    uint32_t seen;
    do {
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
    } while (seen < count);
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
}

TANDEM_DEVICE uint64_t clock_nanoseconds() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
    return time;
}

template <class T>
TANDEM_DEVICE T from_lane(T value, int lane) {
    return __shfl_sync(~0U, value, lane);
}

template <class T>
TANDEM_DEVICE T from_partner(T value, int lane_xor) {
    return __shfl_xor_sync(~0U, value, lane_xor);
}

TANDEM_DEVICE uint32_t lanes_where(bool condition) { return __ballot_sync(~0U, condition); }
TANDEM_DEVICE void sync_warp() { __syncwarp(); }

// Byte i of the result is byte (selectors >> 4i) & 7 of low, then high. Bit 3 of each selector must be clear.
TANDEM_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t picked;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selectors));
    return picked;
}

// table[byte `index` of the word], in shared memory. One dot product makes the address.
TANDEM_DEVICE uint32_t look_up_byte(const uint32_t* table, uint32_t word, int index) {
    const uint32_t address = __dp4a(word, 4U << (8 * index), uint32_t(__cvta_generic_to_shared(table)));
    return *static_cast<const uint32_t*>(__cvta_shared_to_generic(address));
}

// Adds the products of two int16 values and bytes 2 · pair and 2 · pair + 1, which are signed too.
TANDEM_DEVICE int add_pair_products(uint32_t shorts, uint32_t bytes, int pair, int sum) {
    return pair == 0 ? __dp2a_lo(int(shorts), int(bytes), sum) : __dp2a_hi(int(shorts), int(bytes), sum);
}

// Weights are read once, so they bypass the L1 cache. The loads stay where they are written.
TANDEM_DEVICE uint4 load_weights(const uint4* from) {
    uint4 v;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(from));
    return v;
}

TANDEM_DEVICE uint2 load_weights(const uint2* from) {
    uint2 v;
    asm volatile("ld.global.nc.v2.u32 {%0,%1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(from));
    return v;
}

TANDEM_DEVICE uint32_t load_weights(const uint32_t* from) {
    uint32_t v;
    asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(v) : "l"(from));
    return v;
}

// These read host memory that another owner may have written since the last read.
TANDEM_DEVICE uint4 load_afresh(const uint4* from) { return __ldcv(from); }
TANDEM_DEVICE uint32_t load_flag(const uint32_t* flag) { return *static_cast<const volatile uint32_t*>(flag); }
TANDEM_DEVICE void store_flag(uint32_t* flag, uint32_t value) { *static_cast<volatile uint32_t*>(flag) = value; }
// Called between two polls of a flag. On NVIDIA the poll itself takes long enough.
TANDEM_DEVICE void pause_briefly() {}

constexpr int cache_line = 128;
TANDEM_DEVICE void prefetch_line(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// Starts a copy of 4 or 16 bytes into shared memory. It is done after finish_copies.
template <int Bytes>
TANDEM_DEVICE void start_copy(void* to, const void* from) {
    const auto address = uint32_t(__cvta_generic_to_shared(to));
    if constexpr (Bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(from) : "memory");
}

TANDEM_DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Starts a copy of 16 bytes, which is done after finish_copy_groups. They leave the L2 cache first, so that they do not
// displace what the short kernels need from it.
TANDEM_DEVICE void start_weight_copy(void* to, const void* from) {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    asm volatile(
        "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(uint32_t(__cvta_generic_to_shared(to))),
        "l"(from), "l"(policy)
        : "memory");
}

TANDEM_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the latest `Pending` of this thread's groups.
template <int Pending>
TANDEM_DEVICE void finish_copy_groups() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Four 8 × 8 tiles of 16-bit values from shared memory. row_of(l) is row l % 8 of tile l / 8.
template <class RowOf>
TANDEM_DEVICE uint4 load_tiles(RowOf row_of) {
    const uint16_t* row = row_of(int(threadIdx.x) % warp_size);
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(uint32_t(__cvta_generic_to_shared(row)))
                 : "memory");
    return v;
}

template <class RowOf>
TANDEM_DEVICE uint4 load_tiles_transposed(RowOf row_of) {
    const uint16_t* row = row_of(int(threadIdx.x) % warp_size);
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(uint32_t(__cvta_generic_to_shared(row)))
                 : "memory");
    return v;
}

// a (16 × 32) · b (32 × 8) + c. `one_column` promises that all columns of b are equal.
TANDEM_DEVICE int4 multiply_int8(uint4 a, uint2 b, int4 c, bool /*one_column*/ = false) {
    int4 d;
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
        : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(c.x), "r"(c.y), "r"(c.z), "r"(c.w));
    return d;
}

// a (16 × 16) · b (16 × 8) + c. The same as the above with a.z, a.w and b.y zero, in half the time.
TANDEM_DEVICE int4 multiply_int8_by_16(uint2 a, uint32_t b, int4 c, bool /*one_column*/ = false) {
    int4 d;
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%8,%9,%10};"
        : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w)
        : "r"(a.x), "r"(a.y), "r"(b), "r"(c.x), "r"(c.y), "r"(c.z), "r"(c.w));
    return d;
}

// a (16 × 16) · b (16 × 8) + c
TANDEM_DEVICE float4 multiply_halves(uint4 a, uint2 b, float4 c) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return c;
}

TANDEM_DEVICE float4 multiply_bfloats(uint4 a, uint2 b, float4 c) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return c;
}

// Forces the value to be computed here, where AMD's compiler would otherwise keep all its terms in registers for later.
TANDEM_DEVICE float4 settled(float4 value) { return value; }

// Pairs of 16-bit floats travel as one word, the first in the low half.
TANDEM_DEVICE float2 unpack_halves(uint32_t pair) { return __half22float2(reinterpret_cast<const __half2&>(pair)); }

TANDEM_DEVICE uint32_t pack_halves(float first, float second) {
    const __half2 pair = __floats2half2_rn(first, second);
    return reinterpret_cast<const uint32_t&>(pair);
}

TANDEM_DEVICE uint32_t pack_bfloats(float first, float second) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    return reinterpret_cast<const uint32_t&>(pair);
}

TANDEM_DEVICE uint32_t scale_halves(uint32_t pair, uint32_t factors) {
    const __half2 scaled = __hmul2(reinterpret_cast<const __half2&>(pair), reinterpret_cast<const __half2&>(factors));
    return reinterpret_cast<const uint32_t&>(scaled);
}

// The hardware's approximations. They repeat exactly on one device, so only the main device's own work may use them.
TANDEM_DEVICE float device_exponential(float x) { return __expf(x); }
TANDEM_DEVICE float device_divide(float x, float y) { return __fdividef(x, y); }

// 2^x, which is exactly 1 at 0, and 0 below -126.
TANDEM_DEVICE float device_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

}  // namespace tandem::device::gpu
