// RoPE and the indexer's rounding, for lanes that hold four adjacent values each.
#pragma once

#include "ops/backends/gpu/kernel.cuh"
#include "ops/deepseek/gpu/family.h"
#include "ops/deepseek/packed_keys.h"

namespace tandem::ops::deepseek::gpu {

// The two rotations of the values from `column` of a row that is `width` wide. Before the tail they do nothing.
class Rope {
public:
    TANDEM_DEVICE Rope(const uint64_t* frequencies, int position, int column, int width)
        : pair_((column - (width - rotated_width)) / 2),
          first_(frequencies[max(pair_, 0)], position),
          second_(frequencies[max(pair_, 0) + 1], position) {}

    TANDEM_DEVICE float4 operator()(float4 v) const {
        if (pair_ >= 0) {
            first_.apply(v.x, v.y);
            second_.apply(v.z, v.w);
        }
        return v;
    }

private:
    int pair_;
    Rotation first_, second_;
};

struct Fp4Quad {
    uint32_t codes;  // four nibbles
    int exponent;
};

// Transforms the 128 values that a warp holds. The butterflies go from the nearest partner to the furthest.
TANDEM_DEVICE float4 hadamard(float4 v) {
    v = {v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w};
    v = {v.x + v.z, v.y + v.w, v.x - v.z, v.y - v.w};
#pragma unroll
    for (int partner = 1; partner < warp_size; partner *= 2) {
        const float4 other{from_partner(v.x, partner), from_partner(v.y, partner), from_partner(v.z, partner),
                           from_partner(v.w, partner)};
        v = multiply_add((lane_index() & partner) != 0 ? -1.0F : 1.0F, v, other);
    }
    return v * 0.0883883476F;  // 128^(-1/2)
}

TANDEM_DEVICE Fp4Quad round_to_fp4(float4 v) {
    const int exponent = fp4_exponent(max_of_lanes<fp4_block / 4>(largest_magnitude(v)));
    const auto code = [&](float value) { return uint32_t(fp4_code(value, exponent)); };
    return {code(v.x) | code(v.y) << 4 | code(v.z) << 8 | code(v.w) << 12, exponent};
}

TANDEM_DEVICE void write_index_key(float4 v, int column, std::byte* entry) {
    auto& key = at<PackedIndexKey>(entry);
    const Fp4Quad rounded = round_to_fp4(v);
    at<uint16_t>(key.codes + column / 2) = uint16_t(rounded.codes);
    if (column % fp4_block == 0) key.exponents[column / fp4_block] = int8_t(rounded.exponent);
}

// The FP4 values of one exponent as bfloat16, which holds them exactly.
class Fp4Bfloats {
public:
    TANDEM_DEVICE explicit Fp4Bfloats(int exponent) {
        const auto pair = [&](int code) {
            return pick_bytes(bits_of(fp4_value(code, exponent)), bits_of(fp4_value(code + 1, exponent)), 0x7362);
        };
        const uint32_t a = pair(0), b = pair(2), c = pair(4), d = pair(6);
        low_ = {pick_bytes(a, b, 0x5410), pick_bytes(c, d, 0x5410)};
        high_ = {pick_bytes(a, b, 0x7632), pick_bytes(c, d, 0x7632)};
    }

    // Converts the four codes in the low half.
    TANDEM_DEVICE uint2 operator()(uint32_t codes) const {
        const uint32_t signs = pick_bytes(codes << 4, codes, 0x5140) & 0x80808080;
        const uint32_t low = pick_bytes(low_.x, low_.y, codes & 0x7777);
        const uint32_t high = pick_bytes(high_.x, high_.y, codes & 0x7777) | signs;
        return {pick_bytes(low, high, 0x5140), pick_bytes(low, high, 0x7362)};
    }

private:
    uint2 low_, high_;  // the bytes of the eight magnitudes
};

}  // namespace tandem::ops::deepseek::gpu
