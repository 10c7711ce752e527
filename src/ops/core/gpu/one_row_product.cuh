// The value of one segment for a single input row, in the arithmetic of segment_product.cuh, for tiles with a float
// scale for each half.
//
// One row would leave seven of the tensor core's eight columns idle, and every lane scaling all 16 halves. Here each
// half gets a column of its own instead, with zeros in the others. Lane t so receives the sums of halves 4t to 4t + 3,
// and the running value passes through the four lanes in turn.
#pragma once

#include "ops/core/gpu/segment_product.cuh"

namespace tandem::ops::gpu {

// What a lane holds of the row: two halves for its column, and the scales of groups 2t and 2t + 1.
struct OneRowInput {
    uint32_t halves[2];
    float2 scales;

    TANDEM_DEVICE OneRowInput(const InputRow& row, const float* all_scales)
        : scales(at<float2>(all_scales + 2 * (lane_index() % 4))) {
        const int column = lane_index() / 4, first = column / 2 * 4 + column % 2;
        halves[0] = row.half(first);
        halves[1] = row.half(first + 2);
    }
};

// Of groups 2t and 2t + 1, each with the first row's two halves and then the second's. They begin at shift_bits.
struct OwnSums {
    int4 of_group[2];
};

TANDEM_DEVICE OwnSums sums_by_column(const uint2 (&codes)[halves_per_segment], const OneRowInput& input) {
    const int column = lane_index() / 4;
    OwnSums sums{{shift_bits(), shift_bits()}};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint2 low = codes[2 * group], high = codes[2 * group + 1];
        const auto in_column = [&](int half) { return column == group / 2 * 2 + half ? input.halves[group % 2] : 0U; };
        int4& sum = sums.of_group[group % 2];
        sum = multiply_int8({low.x, low.y, high.x, high.y}, {in_column(0), in_column(1)}, sum);
    }
    return sums;
}

TANDEM_DEVICE float4 add_lane_by_lane(float4 first, float4 second, const OneRowInput& input) {
    const float2 scales = input.scales;
    const auto add = [&](float value, float a, float b, float c, float d, int t) {
        value = fmaf(d, scales.y, fmaf(c, scales.y, fmaf(b, scales.x, fmaf(a, scales.x, value))));
        return from_lane(value, (lane_index() & ~3) + t);
    };
    float even = 0, odd = 0;
#pragma unroll
    for (int t = 0; t < 4; ++t) {
        even = add(even, first.x, first.y, second.x, second.y, t);
        odd = add(odd, first.z, first.w, second.z, second.w, t);
    }
    return {even, even, odd, odd};
}

// `scales` are in the order of OwnSums.
TANDEM_DEVICE float4 one_row_product(const ScaledHalves& weights, const float4 (&scales)[2], const OneRowInput& input) {
    const OwnSums sums = sums_by_column(weights.codes, input);
    return add_lane_by_lane(scaled_sums(sums.of_group[0], scales[0]), scaled_sums(sums.of_group[1], scales[1]), input);
}

TANDEM_DEVICE float4 one_row_product(const CodebookHalves& weights, const float4 (&scales)[2],
                                     const OneRowInput& input) {
    const OwnSums high = sums_by_column(weights.high, input), low = sums_by_column(weights.low, input);
    return add_lane_by_lane(joined_digits(high.of_group[0], low.of_group[0]) * scales[0],
                            joined_digits(high.of_group[1], low.of_group[1]) * scales[1], input);
}

}  // namespace tandem::ops::gpu
