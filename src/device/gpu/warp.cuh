// Sums and maxima over lanes and blocks, in a fixed order. All threads of the warp or block must take part.
#pragma once

#include <primitives.cuh>

namespace tandem::device::gpu {

// The divisions are unsigned, so that the compiler knows that no result is negative.
TANDEM_DEVICE int lane_index() { return int(threadIdx.x % warp_size); }
TANDEM_DEVICE int warp_index() { return int(threadIdx.x / warp_size); }
TANDEM_DEVICE int warp_count() { return int(blockDim.x / warp_size); }

// This starts a kernel that has no weights to fetch before its inputs are ready.
TANDEM_DEVICE void begin_kernel() {
    release_next_kernel();
    wait_for_inputs();
}

template <class T>
TANDEM_DEVICE T& at(void* address) {
    return *static_cast<T*>(address);
}

template <class T>
TANDEM_DEVICE const T& at(const void* address) {
    return *static_cast<const T*>(address);
}

// A butterfly over each group of `Lanes` adjacent lanes, nearest partner first.
template <int Lanes = warp_size, class T>
TANDEM_DEVICE T sum_of_lanes(T value) {
#pragma unroll
    for (int partner = 1; partner < Lanes; partner *= 2) value += from_partner(value, partner);
    return value;
}

template <int Lanes = warp_size, class T>
TANDEM_DEVICE T max_of_lanes(T value) {
#pragma unroll
    for (int partner = 1; partner < Lanes; partner *= 2) value = max(value, from_partner(value, partner));
    return value;
}

// The integer sum of the lanes before this one.
template <class T>
TANDEM_DEVICE T sum_of_earlier_lanes(T value) {
    T sum = value;
#pragma unroll
    for (int distance = 1; distance < warp_size; distance *= 2) {
        const T earlier = from_lane(sum, lane_index() - distance);
        if (lane_index() >= distance) sum += earlier;
    }
    return sum - value;
}

// Joins one value from each warp, in ascending order.
template <class T, class Join>
TANDEM_DEVICE T join_warps(T value, Join join) {
    __shared__ T of_warp[warp_size];
    __syncthreads();  // an earlier call may still be reading
    if (lane_index() == 0) of_warp[warp_index()] = value;
    __syncthreads();
    T result = of_warp[0];
    for (int warp = 1; warp < warp_count(); ++warp) result = join(result, of_warp[warp]);
    return result;
}

template <class T>
TANDEM_DEVICE T sum_of_block(T value) {
    return join_warps(sum_of_lanes(value), [](T a, T b) { return a + b; });
}

template <class T>
TANDEM_DEVICE T max_of_block(T value) {
    return join_warps(max_of_lanes(value), [](T a, T b) { return max(a, b); });
}

TANDEM_DEVICE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
TANDEM_DEVICE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
TANDEM_DEVICE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }

TANDEM_DEVICE float4 multiply_add(float4 a, float4 b, float4 c) {
    return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z), fmaf(a.w, b.w, c.w)};
}

TANDEM_DEVICE float4 multiply_add(float a, float4 b, float4 c) { return multiply_add(float4{a, a, a, a}, b, c); }

TANDEM_DEVICE float add_products(float4 a, float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

TANDEM_DEVICE float largest_magnitude(float4 v) {
    return fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w)));
}

}  // namespace tandem::device::gpu
