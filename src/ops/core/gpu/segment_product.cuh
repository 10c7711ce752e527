// The value of one segment for 16 weight rows and 8 input rows, as docs/arithmetic.md defines it. Decode and prefill
// both call these functions and add the values in ascending order, so they give the same bytes.
//
// Lane (g, t) gets weight row 2g for inputs 2t and 2t + 1 (x, y), and row 2g + 1 for the same (z, w).
#pragma once

#include "ops/core/gpu/product_input.cuh"

namespace tandem::ops::gpu {

TANDEM_DEVICE float4 to_floats(int4 v) { return {float(v.x), float(v.y), float(v.z), float(v.w)}; }
TANDEM_DEVICE float4 by_weight_row(float2 v) { return {v.x, v.x, v.y, v.y}; }
TANDEM_DEVICE float4 by_input_row(float2 v) { return {v.x, v.y, v.x, v.y}; }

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
template <class Input>
class BlockValues {
public:
    TANDEM_DEVICE explicit BlockValues(const Input& input) : scales_(input.block_scales()) {}

    TANDEM_DEVICE void start(int group) { current_ = scales_.of(group); }
    TANDEM_DEVICE void add(float4 term) { value_ = settled(multiply_add(term, by_input_row(current_), value_)); }
    TANDEM_DEVICE float4 value() const { return value_; }

private:
    typename Input::BlockScales scales_;
    float2 current_{};
    float4 value_{};
};

template <class Input>
TANDEM_DEVICE float4 segment_product(const ScaledBlocks& weights, const Input& input) {
    BlockValues<Input> values(input);
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const int4 sums = multiply_int8(weights.codes[group], input.codes(group), shift_bits(), input.one_row);
        values.start(group);
        values.add(scaled_sums(sums, by_weight_row(weights.scales[group])));
    }
    return values.value();
}

template <class Input>
TANDEM_DEVICE float4 segment_product(const ScaledHalves& weights, const Input& input) {
    BlockValues<Input> values(input);
#pragma unroll
    for (int half = 0; half < halves_per_segment; ++half) {
        const int4 sums = multiply_int8_by_16(weights.codes[half], input.half(half), shift_bits(), input.one_row);
        if (half % 2 == 0) values.start(half / 2);
        values.add(scaled_sums(sums, by_weight_row(weights.scales[half])));
    }
    return values.value();
}

// These convert their sums, since the registers cannot also hold each scale times the shift.
template <class Input>
TANDEM_DEVICE float4 segment_product(const OffsetHalves& weights, const Input& input) {
    constexpr uint32_t ones = quant::each_byte;
    BlockValues<Input> values(input);
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint2 x{input.half(2 * group), input.half(2 * group + 1)};
        const auto add = [&](int4 sums, float2 scales) { values.add(to_floats(sums) * by_weight_row(scales)); };
        values.start(group);
        add(multiply_int8_by_16(weights.codes[2 * group], x.x, {}, input.one_row), weights.scales[2 * group]);
        add(multiply_int8_by_16(weights.codes[2 * group + 1], x.y, {}, input.one_row), weights.scales[2 * group + 1]);
        const int4 sums = multiply_int8({ones, ones, ones, ones}, x, {}, input.one_row);
        add({sums.x, sums.y, sums.x, sums.y}, weights.negated_offsets[group]);
    }
    return values.value();
}

// The first step is exact and cancels both shifts, so the second rounds 256 · high + low once, as a conversion would.
TANDEM_DEVICE float4 joined_digits(int4 high, int4 low) {
    constexpr float shifts = -257 * integer_shift;
    return multiply_add(256, as_shifted(high), {shifts, shifts, shifts, shifts}) + as_shifted(low);
}

template <class Input>
TANDEM_DEVICE float4 segment_product(const CodebookHalves& weights, const Input& input) {
    BlockValues<Input> values(input);
#pragma unroll
    for (int half = 0; half < halves_per_segment; ++half) {
        const uint32_t x = input.half(half);
        const float4 sums = joined_digits(multiply_int8_by_16(weights.high[half], x, shift_bits(), input.one_row),
                                          multiply_int8_by_16(weights.low[half], x, shift_bits(), input.one_row));
        if (half % 2 == 0) values.start(half / 2);
        values.add(sums * by_weight_row(weights.scales[half]));
    }
    return values.value();
}

// For inputs in blocks of 256.
template <class Input>
TANDEM_DEVICE float4 with_input_scales(float4 value, const Input& input) {
    return value * by_input_row(input.segment_scales());
}

TANDEM_DEVICE int4 add_scaled(int4 sums, int2 scale, int4 part) {
    return {sums.x + scale.x * part.x, sums.y + scale.x * part.y, sums.z + scale.y * part.z, sums.w + scale.y * part.w};
}

template <class Input>
TANDEM_DEVICE float4 segment_product(const WholeHalves& weights, const Input& input) {
    int4 sums{};
#pragma unroll
    for (int half = 0; half < halves_per_segment; ++half)
        sums = add_scaled(sums, weights.group_scales[half],
                          multiply_int8_by_16(weights.codes[half], input.half(half), {}, input.one_row));
    return with_input_scales(to_floats(sums) * by_weight_row(weights.scale), input);
}

template <int Base, class Input>
TANDEM_DEVICE float4 segment_product(const WholeDigits<Base>& weights, const Input& input) {
    int4 high{}, low{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint2 x = input.codes(group);
        high = multiply_int8(weights.high[group], x, high, input.one_row);
        low = multiply_int8(weights.low[group], x, low, input.one_row);
    }
    const int4 sums = add_scaled(low, {Base, Base}, high);
    return with_input_scales(to_floats(sums) * by_weight_row(weights.scale), input);
}

// A sum of 16 codes does not fit a byte, so it goes in as 16 · high + low.
template <class Input>
TANDEM_DEVICE int4 offset_sums(uint2 offsets, const Input& input) {
    const uint2 sums = input.sums();
    const uint4 left{offsets.x, offsets.y, 0, 0};
    const int4 high = multiply_int8(left, {pick_bytes(sums.x >> 4, sums.y >> 4, 0x6420), 0}, {}, input.one_row);
    return multiply_int8(left, {pick_bytes(sums.x, sums.y, 0x6420) & 0x0f0f0f0f, 0},
                         {16 * high.x, 16 * high.y, 16 * high.z, 16 * high.w}, input.one_row);
}

template <bool GroupScales, bool Offsets, class Input>
TANDEM_DEVICE float4 segment_product(const WholeBlock<GroupScales, Offsets>& weights, const Input& input) {
    int4 sums{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        if constexpr (GroupScales) {
            const int4 part = multiply_int8(weights.codes[group], input.codes(group), {}, input.one_row);
            sums = add_scaled(sums, weights.group_scales[group], part);
        } else {
            sums = multiply_int8(weights.codes[group], input.codes(group), sums, input.one_row);
        }
    }
    float4 value = to_floats(sums) * by_weight_row(weights.scale);
    if constexpr (Offsets)
        value = multiply_add(to_floats(offset_sums(weights.offsets, input)),
                             by_weight_row({-weights.offset_scale.x, -weights.offset_scale.y}), value);
    return with_input_scales(value, input);
}

template <class T, class Input>
TANDEM_DEVICE float4 segment_product(const FloatBlock<T>& weights, const Input& input) {
    const auto multiply = [](uint4 a, uint2 b, float4 c) {
        return std::is_same_v<T, quant::F16> ? multiply_halves(a, b, c) : multiply_bfloats(a, b, c);
    };
    float4 value{};
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group) {
        const uint4 x = input.values(group);
        value = multiply(weights.values[2 * group], {x.x, x.y}, value);
        value = multiply(weights.values[2 * group + 1], {x.z, x.w}, value);
    }
    return value;
}

}  // namespace tandem::ops::gpu
