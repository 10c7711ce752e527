// The cache rows as the fast back ends store them, and the model's FP8 and FP4 roundings.
#pragma once

#include "formats/quant/half.h"
#include "ops/deepseek/operations.h"
#include "ops/numerics.h"

namespace tandem::ops::deepseek {

constexpr int fp8_block = 64;
constexpr int fp4_block = 32;
constexpr int v41_fp8_block = 32;
constexpr int nv4_block = 16;
constexpr int unrotated_width = head_width - rotated_width;

// Value j < 448 is binary16(E4M3(codes[j]) · 2^exponents[j / 64]).
struct alignas(16) PackedKey {
    uint8_t codes[unrotated_width];
    uint16_t rotated[rotated_width];  // binary16
    int8_t exponents[16];             // seven, then zeros
};

// A key of V4.1's window. Value j is E4M3(codes[j]) · 2^exponents[j / 32].
struct alignas(16) PackedWindowKey {
    uint8_t codes[head_width];
    int8_t exponents[head_width / v41_fp8_block];
};

// A compressed row of V4.1. Value j is E2M1(nibble j % 2 of codes[j / 2]) · E4M3(scales[j / 16]).
struct alignas(16) PackedRow {
    uint8_t codes[head_width / 2];
    uint8_t scales[head_width / nv4_block];
};

// Value j is E2M1(nibble j % 2 of codes[j / 2]) · 2^exponents[j / 32].
struct alignas(4) PackedIndexKey {
    uint8_t codes[index_width / 2];
    int8_t exponents[index_width / fp4_block];
};

// The smallest n with 2^n >= x, for a positive normal x.
TANDEM_PORTABLE int exponent_above(float x) { return int((bits_of(x) + 0x7fffffU) >> 23) - 127; }

// From -22 to 7, so that 2^(exponent + 8) is a normal binary16. Keys beyond 57344 saturate.
TANDEM_PORTABLE int fp8_exponent(float largest) {
    const int exponent = exponent_above((largest > 1e-4F ? largest : 1e-4F) / 448.0F);
    return exponent < 7 ? exponent : 7;
}

TANDEM_PORTABLE uint8_t fp8_code(float value, int exponent) {
    const float scaled = fabsf(value) * power_of_two(-exponent);
    const uint32_t bits = bits_of(scaled < 448.0F ? scaled : 448.0F);
    const uint32_t code = scaled < 0x1p-6F ? uint32_t(nearest_integer(scaled * 512.0F))
                                           : (bits - (120U << 23) + 0x7ffffU + ((bits >> 20) & 1)) >> 20;
    return uint8_t(code | (bits_of(value) >> 31 << 7));
}

// An E4M3 code, shifted, is the binary16 of its value / 256.
TANDEM_PORTABLE float fp8_value(uint8_t code, int exponent) {
    return quant::half_to_float(uint16_t((code & 0x7f) << 7 | (code & 0x80) << 8)) * power_of_two(exponent + 8);
}

// fp8_value(fp8_code(value)), without making the code. Adding a large number rounds away the bits that E4M3 lacks.
TANDEM_PORTABLE float fp8_rounded(float value, int exponent) {
    const float scaled = fabsf(value) * power_of_two(-exponent), bounded = scaled < 448.0F ? scaled : 448.0F;
    const float shift = float_of((bits_of(bounded > 0x1p-6F ? bounded : 0x1p-6F) & 0x7f800000U) + (20U << 23));
    return copysignf((bounded + shift - shift) * power_of_two(exponent), value);
}

TANDEM_PORTABLE int fp4_exponent(float largest) {
    const int exponent = exponent_above((largest > 0x1.8p-124F ? largest : 0x1.8p-124F) / 6.0F);
    return exponent < 126 ? exponent : 126;
}

TANDEM_PORTABLE uint8_t fp4_code(float value, int exponent) {
    const float x = fabsf(value) * power_of_two(-exponent);
    // A tie goes to the even code.
    const int code = int(x > 0.25F) + int(x >= 0.75F) + int(x > 1.25F) + int(x >= 1.75F) + int(x > 2.5F) +
                     int(x >= 3.5F) + int(x > 5.0F);
    return uint8_t(uint32_t(code) | (bits_of(value) >> 31 << 3));
}

// Twice the value of an E2M1 code, which is an integer.
TANDEM_PORTABLE int fp4_doubled(uint32_t code) {
    const int magnitude = int(0xc8643210U >> (4 * (code & 7))) & 15;
    return (code & 8) != 0 ? -magnitude : magnitude;
}

TANDEM_PORTABLE float fp4_value(uint32_t code, int exponent) {
    return float(fp4_doubled(code)) * 0.5F * power_of_two(exponent);
}

// How a block of a compressed row, whose largest magnitude is `largest`, becomes codes.
struct Nv4Rounding {
    uint8_t scale_code;
    float scale;

    TANDEM_PORTABLE explicit Nv4Rounding(float largest)
        : scale_code(fp8_code((largest > 0x1.8p-7F ? largest : 0x1.8p-7F) / 6.0F, 0)),
          scale(fp8_value(scale_code, 0)) {}
    TANDEM_PORTABLE uint32_t code(float value) const { return fp4_code(value / scale, 0); }
};

}  // namespace tandem::ops::deepseek
