// The value of one segment for 16 weight rows and 8 input rows, as docs/arithmetic.md defines it. Decode and prefill
// both call these functions and add the values in ascending order, so they give the same bytes.
//
// Lane (g, t) gets weight row 2g for inputs 2t and 2t + 1 (x, y), and row 2g + 1 for the same (z, w).
#pragma once

#include "backend/gpu/kernels/tiles.cuh"

namespace tandem::backend::gpu {

// One segment of eight input rows, as a lane needs it, in global or shared memory.
struct InputSegment {
    const std::byte* codes;  // of input g: int8 or 16-bit floats
    const int16_t* sums;     // of input g
    const float* scales[2];  // of inputs 2t and 2t + 1
};

// What a segment of one input row takes in each plane.
template <class T>
struct InputSizes {
    static constexpr int code_bytes = T::quantised ? segment_width : 2 * segment_width;
    static constexpr int scales = T::quantised ? segment_width / T::weights : 0;
    static constexpr int sums = [] {
        if constexpr (T::quantised) return T::has_offset ? segment_width / 16 : 0;
        return 0;
    }();
};

TANDEM_DEVICE uint2 input_codes(const InputSegment& input, int group) {
    return at<uint2>(input.codes + 32 * group + 8 * (lane_index() % 4));
}

TANDEM_DEVICE float4 to_floats(int4 v) { return {float(v.x), float(v.y), float(v.z), float(v.w)}; }
TANDEM_DEVICE float4 by_weight_row(float2 v) { return {v.x, v.x, v.y, v.y}; }

TANDEM_DEVICE float4 segment_product(const ScaledBlocks& weights, const InputSegment& input) {
    // Summing onto the bits of `integer_shift` gives the float integer_shift + I with no conversion. The shift times a
    // 16-bit scale is exact, so one fused multiply-add leaves float(I) · scale.
    constexpr int4 shift{integer_shift_bits, integer_shift_bits, integer_shift_bits, integer_shift_bits};
    const uint4 scales[2][2] = {{at<uint4>(input.scales[0]), at<uint4>(input.scales[0] + 4)},
                                {at<uint4>(input.scales[1]), at<uint4>(input.scales[1] + 4)}};
    float4 value{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const int4 sums = multiply_int8(weights.codes[group], input_codes(input, group), shift);
        const float4 shifted{float_of(sums.x), float_of(sums.y), float_of(sums.z), float_of(sums.w)};
        const float4 scale = by_weight_row(weights.scales[group]);
        const float first = float_of(word_of(scales[0], group)), second = float_of(word_of(scales[1], group));
        value =
            multiply_add(multiply_add(shifted, scale, scale * -integer_shift), {first, second, first, second}, value);
    }
    return value;
}

// A sum of 16 codes does not fit a byte, so it goes in as 16 · high + low.
TANDEM_DEVICE int4 offset_sums(uint2 offsets, const InputSegment& input) {
    const uint2 sums = at<uint2>(input.sums + 4 * (lane_index() % 4));
    const uint4 left{offsets.x, offsets.y, 0, 0};
    const int4 high = multiply_int8(left, {pick_bytes(sums.x >> 4, sums.y >> 4, 0x6420), 0}, {});
    return multiply_int8(left, {pick_bytes(sums.x, sums.y, 0x6420) & 0x0f0f0f0f, 0},
                         {16 * high.x, 16 * high.y, 16 * high.z, 16 * high.w});
}

template <bool GroupScales, bool Offsets>
TANDEM_DEVICE float4 segment_product(const WholeBlock<GroupScales, Offsets>& weights, const InputSegment& input) {
    int4 sums{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        if constexpr (GroupScales) {
            const int4 part = multiply_int8(weights.codes[group], input_codes(input, group), {});
            const int2 scale = weights.group_scales[group];
            sums = {sums.x + scale.x * part.x, sums.y + scale.x * part.y, sums.z + scale.y * part.z,
                    sums.w + scale.y * part.w};
        } else {
            sums = multiply_int8(weights.codes[group], input_codes(input, group), sums);
        }
    }
    float4 value = to_floats(sums) * by_weight_row(weights.scale);
    if constexpr (Offsets)
        value = multiply_add(to_floats(offset_sums(weights.offsets, input)),
                             by_weight_row({-weights.offset_scale.x, -weights.offset_scale.y}), value);
    const float first = *input.scales[0], second = *input.scales[1];
    return value * float4{first, second, first, second};
}

template <class T>
TANDEM_DEVICE float4 segment_product(const FloatBlock<T>& weights, const InputSegment& input) {
    const auto multiply = [](uint4 a, uint2 b, float4 c) {
        return std::is_same_v<T, quant::F16> ? multiply_halves(a, b, c) : multiply_bfloats(a, b, c);
    };
    float4 value{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint4 x = at<uint4>(input.codes + 64 * group + 16 * (lane_index() % 4));
        value = multiply(weights.values[2 * group], {x.x, x.y}, value);
        value = multiply(weights.values[2 * group + 1], {x.z, x.w}, value);
    }
    return value;
}

}  // namespace tandem::backend::gpu
