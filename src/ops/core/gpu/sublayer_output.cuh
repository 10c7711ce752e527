// Four adjacent values of a SublayerOutput. All loads start before the first is used.
//
// Order: from 0, y = fma(weight, route, y) in route order, and then the dense part is added.
#pragma once

#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/checks.h"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {

TANDEM_DEVICE float4 sublayer_output(const SublayerOutput& y, int row, int width, int column) {
    const float4 dense = y.dense != nullptr ? at<float4>(y.dense + size_t(row) * width + column) : float4{};
    float4 routes[max_experts_used];
    float weights[max_experts_used];
#pragma unroll
    for (int i = 0; i < max_experts_used; ++i) {
        const size_t route = size_t(row) * y.routes_per_row + i;
        routes[i] = i < y.routes_per_row ? at<float4>(y.routes + route * width + column) : float4{};
        weights[i] = i < y.routes_per_row ? y.route_weights[route] : 0;
    }
    float4 sum{};
#pragma unroll
    for (int i = 0; i < max_experts_used; ++i) sum = multiply_add(weights[i], routes[i], sum);
    return sum + dense;
}

}  // namespace tandem::ops::gpu
