// Writes activations in every form that is asked for. A warp holds one segment: eight adjacent values a lane.
#pragma once

#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {

constexpr int octet_width = 8;

struct Octet {
    float4 low, high;
};

TANDEM_DEVICE Octet load_octet(const float* values) { return {at<float4>(values), at<float4>(values + 4)}; }

// N(x; weight) of a row that the whole block holds.
TANDEM_DEVICE Octet normalise(Octet x, Octet weight, int width, float epsilon) {
    const float squares = sum_of_block(add_products(x.high, x.high, add_products(x.low, x.low, 0)));
    const float factor = inverse_rms(squares, width, epsilon);
    return {x.low * factor * weight.low, x.high * factor * weight.high};
}

// A block is the values of `Lanes` lanes.
template <int Lanes>
TANDEM_DEVICE void store_int8(const Int8Rows& rows, size_t index, Octet x) {
    const Int8Rounding rounding(max_of_lanes<Lanes>(fmaxf(largest_magnitude(x.low), largest_magnitude(x.high))));
    int sum = 0;
    const auto codes = [&](float4 v) {
        const int a = rounding.code(v.x), b = rounding.code(v.y), c = rounding.code(v.z), d = rounding.code(v.w);
        sum += a + b + c + d;
        return pick_bytes(pick_bytes(a, b, 0x40), pick_bytes(c, d, 0x40), 0x5410);
    };
    at<uint2>(rows.codes + index) = {codes(x.low), codes(x.high)};
    if (lane_index() % Lanes == 0) rows.scales[index / (Lanes * octet_width)] = rounding.scale;
    if constexpr (Lanes == warp_size) {
        sum = sum_of_lanes<2>(sum);
        if (lane_index() % 2 == 0) rows.sums[index / 16] = int16_t(sum);
    }
}

TANDEM_DEVICE uint32_t pack_saturated_halves(float first, float second) {
    constexpr float largest = 65504;
    return pack_halves(fminf(fmaxf(first, -largest), largest), fminf(fmaxf(second, -largest), largest));
}

TANDEM_DEVICE void store_activations(const Activations& activations, int row, int column, Octet x) {
    const size_t index = size_t(row) * activations.width + column;
    const auto pairs = [&](auto pack) {
        return uint4{pack(x.low.x, x.low.y), pack(x.low.z, x.low.w), pack(x.high.x, x.high.y),
                     pack(x.high.z, x.high.w)};
    };
    if (activations.values != nullptr) at<Octet>(activations.values + index) = x;
    if (activations.half_values != nullptr) at<uint4>(activations.half_values + index) = pairs(pack_saturated_halves);
    if (activations.bfloat_values != nullptr) at<uint4>(activations.bfloat_values + index) = pairs(pack_bfloats);
    if (activations.by_32.codes != nullptr) store_int8<4>(activations.by_32, index, x);
    if (activations.by_256.codes != nullptr) store_int8<warp_size>(activations.by_256, index, x);
}

}  // namespace tandem::ops::gpu
