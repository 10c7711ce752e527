// The value of one segment for 16 weight rows and 8 input rows, as docs/arithmetic.md defines it. Decode and prefill
// both call these functions and add the values in ascending order, so they give the same bytes.
//
// Lane (g, t) gets weight row 2g for inputs 2t and 2t + 1 (x, y), and row 2g + 1 for the same (z, w).
#pragma once

#include "backend/gpu/kernels/tile_types.cuh"

namespace tandem::backend::gpu {

// One segment of eight input rows, as a lane needs it, in global or shared memory.
struct InputSegment {
    const std::byte* codes;  // of input g: int8 or 16-bit floats
    const int16_t* sums;     // of input g
    const float* scales[2];  // of inputs 2t and 2t + 1
    bool one_row = false;    // all eight are the same

    TANDEM_DEVICE int4 multiply(uint4 a, uint2 b, int4 c) const { return multiply_int8(a, b, c, one_row); }
    TANDEM_DEVICE int4 multiply_by_16(uint2 a, uint32_t b, int4 c) const {
        return multiply_int8_by_16(a, b, c, one_row);
    }
};

// What a segment of one input row takes in each plane.
template <class T>
struct InputSizes {
    static constexpr int code_bytes = T::quantised ? segment_width : 2 * segment_width;
    static constexpr int scales = [] {
        if constexpr (T::quantised) return segment_width / T::input_block;
        return 0;
    }();
    static constexpr int sums = [] {
        if constexpr (T::quantised) return T::has_offset ? segment_width / 16 : 0;
        return 0;
    }();
};

TANDEM_DEVICE uint2 input_codes(const InputSegment& input, int group) {
    return at<uint2>(input.codes + 32 * group + 8 * (lane_index() % 4));
}

TANDEM_DEVICE uint32_t input_half(const InputSegment& input, int half) {
    return at<uint32_t>(input.codes + 16 * half + 4 * (lane_index() % 4));
}

TANDEM_DEVICE float4 to_floats(int4 v) { return {float(v.x), float(v.y), float(v.z), float(v.w)}; }
TANDEM_DEVICE float4 by_weight_row(float2 v) { return {v.x, v.x, v.y, v.y}; }

// Summing onto the bits of `integer_shift` gives the float integer_shift + I with no conversion.
TANDEM_DEVICE int4 shift_bits() {
    return {integer_shift_bits, integer_shift_bits, integer_shift_bits, integer_shift_bits};
}
TANDEM_DEVICE float4 as_shifted(int4 sums) {
    return {float_of(sums.x), float_of(sums.y), float_of(sums.z), float_of(sums.w)};
}

// The shift times a scale of at most 22 bits is exact, so one fused multiply-add leaves float(I) · scale.
TANDEM_DEVICE float4 scaled_sums(int4 shifted, float4 scale) {
    if constexpr (spare_registers) {
        return multiply_add(as_shifted(shifted), scale, scale * -integer_shift);
    } else {  // that product would stay in a register too, for every scale
        constexpr int shift = integer_shift_bits;
        return to_floats({shifted.x - shift, shifted.y - shift, shifted.z - shift, shifted.w - shift}) * scale;
    }
}

// The running value of a segment whose inputs are in blocks of 32.
class BlockValues {
public:
    TANDEM_DEVICE explicit BlockValues(const InputSegment& input)
        : scales_{{at<uint4>(input.scales[0]), at<uint4>(input.scales[0] + 4)},
                  {at<uint4>(input.scales[1]), at<uint4>(input.scales[1] + 4)}} {}

    TANDEM_DEVICE void add(float4 term, int group) {
        const float first = float_of(word_of(scales_[0], group)), second = float_of(word_of(scales_[1], group));
        value_ = settled(multiply_add(term, {first, second, first, second}, value_));
    }
    TANDEM_DEVICE float4 value() const { return value_; }

private:
    uint4 scales_[2][2];
    float4 value_{};
};

TANDEM_DEVICE float4 segment_product(const ScaledBlocks& weights, const InputSegment& input) {
    BlockValues values(input);
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const int4 sums = input.multiply(weights.codes[group], input_codes(input, group), shift_bits());
        values.add(scaled_sums(sums, by_weight_row(weights.scales[group])), group);
    }
    return values.value();
}

TANDEM_DEVICE float4 segment_product(const ScaledHalves& weights, const InputSegment& input) {
    BlockValues values(input);
#pragma unroll
    for (int half = 0; half < halves_per_segment; ++half) {
        const int4 sums = input.multiply_by_16(weights.codes[half], input_half(input, half), shift_bits());
        values.add(scaled_sums(sums, by_weight_row(weights.scales[half])), half / 2);
    }
    return values.value();
}

// These convert their sums, since the registers cannot also hold each scale times the shift.
TANDEM_DEVICE float4 segment_product(const OffsetHalves& weights, const InputSegment& input) {
    constexpr uint32_t ones = quant::each_byte;
    BlockValues values(input);
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint2 x{input_half(input, 2 * group), input_half(input, 2 * group + 1)};
        const auto add = [&](int4 sums, float2 scales) { values.add(to_floats(sums) * by_weight_row(scales), group); };
        add(input.multiply_by_16(weights.codes[2 * group], x.x, {}), weights.scales[2 * group]);
        add(input.multiply_by_16(weights.codes[2 * group + 1], x.y, {}), weights.scales[2 * group + 1]);
        const int4 sums = input.multiply({ones, ones, ones, ones}, x, {});
        add({sums.x, sums.y, sums.x, sums.y}, weights.negated_offsets[group]);
    }
    return values.value();
}

// The first step is exact and cancels both shifts, so the second rounds 256 · high + low once, as a conversion would.
TANDEM_DEVICE float4 joined_digits(int4 high, int4 low) {
    constexpr float shifts = -257 * integer_shift;
    return multiply_add(256, as_shifted(high), {shifts, shifts, shifts, shifts}) + as_shifted(low);
}

TANDEM_DEVICE float4 segment_product(const BookHalves& weights, const InputSegment& input) {
    BlockValues values(input);
#pragma unroll
    for (int half = 0; half < halves_per_segment; ++half) {
        const uint32_t x = input_half(input, half);
        const float4 sums = joined_digits(input.multiply_by_16(weights.high[half], x, shift_bits()),
                                          input.multiply_by_16(weights.low[half], x, shift_bits()));
        values.add(sums * by_weight_row(weights.scales[half]), half / 2);
    }
    return values.value();
}

// For inputs in blocks of 256.
TANDEM_DEVICE float4 with_input_scales(float4 value, const InputSegment& input) {
    const float first = *input.scales[0], second = *input.scales[1];
    return value * float4{first, second, first, second};
}

TANDEM_DEVICE int4 add_scaled(int4 sums, int2 scale, int4 part) {
    return {sums.x + scale.x * part.x, sums.y + scale.x * part.y, sums.z + scale.y * part.z, sums.w + scale.y * part.w};
}

TANDEM_DEVICE float4 segment_product(const WholeHalves& weights, const InputSegment& input) {
    int4 sums{};
#pragma unroll
    for (int half = 0; half < halves_per_segment; ++half)
        sums = add_scaled(sums, weights.group_scales[half],
                          input.multiply_by_16(weights.codes[half], input_half(input, half), {}));
    return with_input_scales(to_floats(sums) * by_weight_row(weights.scale), input);
}

TANDEM_DEVICE float4 segment_product(const WholeDigits& weights, const InputSegment& input) {
    int4 high{}, low{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint2 x = input_codes(input, group);
        high = input.multiply(weights.high[group], x, high);
        low = input.multiply(weights.low[group], x, low);
    }
    const int4 sums = add_scaled(low, {WholeDigits::base, WholeDigits::base}, high);
    return with_input_scales(to_floats(sums) * by_weight_row(weights.scale), input);
}

// A sum of 16 codes does not fit a byte, so it goes in as 16 · high + low.
TANDEM_DEVICE int4 offset_sums(uint2 offsets, const InputSegment& input) {
    const uint2 sums = at<uint2>(input.sums + 4 * (lane_index() % 4));
    const uint4 left{offsets.x, offsets.y, 0, 0};
    const int4 high = input.multiply(left, {pick_bytes(sums.x >> 4, sums.y >> 4, 0x6420), 0}, {});
    return input.multiply(left, {pick_bytes(sums.x, sums.y, 0x6420) & 0x0f0f0f0f, 0},
                          {16 * high.x, 16 * high.y, 16 * high.z, 16 * high.w});
}

template <bool GroupScales, bool Offsets>
TANDEM_DEVICE float4 segment_product(const WholeBlock<GroupScales, Offsets>& weights, const InputSegment& input) {
    int4 sums{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        if constexpr (GroupScales) {
            const int4 part = input.multiply(weights.codes[group], input_codes(input, group), {});
            sums = add_scaled(sums, weights.group_scales[group], part);
        } else {
            sums = input.multiply(weights.codes[group], input_codes(input, group), sums);
        }
    }
    float4 value = to_floats(sums) * by_weight_row(weights.scale);
    if constexpr (Offsets)
        value = multiply_add(to_floats(offset_sums(weights.offsets, input)),
                             by_weight_row({-weights.offset_scale.x, -weights.offset_scale.y}), value);
    return with_input_scales(value, input);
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
