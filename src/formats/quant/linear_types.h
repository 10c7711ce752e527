// The float types, and those of ggml whose codes are plain integers. See block.h.
#pragma once

#include "formats/quant/block.h"

namespace tandem::quant {

struct F32 : Sized<TensorType::F32> {
    TANDEM_PORTABLE static float value(const uint8_t* row, size_t j) { return read_unaligned<float>(row + 4 * j); }
};

struct F16 : Sized<TensorType::F16> {
    TANDEM_PORTABLE static float value(const uint8_t* row, size_t j) { return half_at(row + 2 * j); }
};

struct BF16 : Sized<TensorType::BF16> {
    TANDEM_PORTABLE static float value(const uint8_t* row, size_t j) { return bfloat_to_float(short_at(row + 2 * j)); }
};

// scale, 16 bytes of 4-bit codes
struct Q4_0 : Quantised<TensorType::Q4_0, 32> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return subtract_bytes(split_nibbles(b + 2, q), 8 * each_byte);
    }
};

// Returns quad q of 4 bytes of the codes' fifth bits, followed by 16 bytes of their low four.
TANDEM_PORTABLE uint32_t five_bit_codes(const uint8_t* bytes, int q) {
    return split_nibbles(bytes + 4, q) | spread_fields<1>(uint32_t(nibble_at(bytes, q))) << 4;
}

// scale, 20 bytes of 5-bit codes
struct Q5_0 : Quantised<TensorType::Q5_0, 32> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return subtract_bytes(five_bit_codes(b + 2, q), 16 * each_byte);
    }
};

// How Q4_1 and Q5_1 begin: scale, minimum. The minimum is added to each weight, so it is the offset negated.
template <TensorType Type>
struct ScaleAndMinimum : Quantised<Type, 32> {
    static constexpr bool has_offset = true;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static float offset_scale(const uint8_t* b) { return half_at(b + 2); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static int group_offset(const uint8_t* /*b*/, int /*g*/) { return -1; }
};

// Then 16 bytes of 4-bit codes
struct Q4_1 : ScaleAndMinimum<TensorType::Q4_1> {
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return split_nibbles(b + 4, q); }
};

// Then 20 bytes of 5-bit codes
struct Q5_1 : ScaleAndMinimum<TensorType::Q5_1> {
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return five_bit_codes(b + 4, q); }
};

// scale, 32 signed bytes
struct Q8_0 : Quantised<TensorType::Q8_0, 32, Sum::Of32> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) { return int8_t(b[2 + j]); }
};

// 16 bytes of 4-bit scales and offsets, 64 bytes of 2-bit codes, scale, offset scale
struct Q2_K : Quantised<TensorType::Q2_K, 16, Sum::OfSegment> {
    static constexpr bool has_offset = true;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b + 80); }
    TANDEM_PORTABLE static float offset_scale(const uint8_t* b) { return half_at(b + 82); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return b[g] & 15; }
    TANDEM_PORTABLE static int group_offset(const uint8_t* b, int g) { return b[g] >> 4; }
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) {
        return (b[16 + 32 * (j / 128) + j % 32] >> (2 * (j / 32 % 4))) & 3;
    }
};

// 32 bytes of the codes' third bits, 64 of their low two, 12 of 6-bit scales, scale
struct Q3_K : Quantised<TensorType::Q3_K, 16, Sum::OfSegment> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b + 108); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) {
        return ((b[96 + g % 8] >> (4 * (g / 8))) & 15) + 16 * ((b[104 + g % 4] >> (2 * (g / 4))) & 3) - 32;
    }
    TANDEM_PORTABLE static uint32_t indices(const uint8_t* b, int q) {
        const uint32_t low = fields_at<2>(b + 32 + 32 * (q / 32) + 4 * (q % 8), 2 * (q / 8 % 4));
        return low | fields_at<1>(b + 4 * (q % 8), q / 8) << 2;
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return subtract_bytes(indices(b, q), 4 * each_byte);
    }
};

// How Q4_K and Q5_K begin: scale, offset scale, 12 bytes of 6-bit scales and offsets
template <TensorType Type>
struct SixBitScales : Quantised<Type, 32, Sum::OfSegment> {
    static constexpr bool has_offset = true;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static float offset_scale(const uint8_t* b) { return half_at(b + 2); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) {
        return g < 4 ? b[4 + g] & 63 : (b[8 + g] & 15) + 16 * (b[g] >> 6);
    }
    TANDEM_PORTABLE static int group_offset(const uint8_t* b, int g) {
        return g < 4 ? b[8 + g] & 63 : (b[8 + g] >> 4) + 16 * (b[4 + g] >> 6);
    }
};

// Then 128 bytes of 4-bit codes
struct Q4_K : SixBitScales<TensorType::Q4_K> {
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) {
        return (b[16 + 32 * (j / 64) + j % 32] >> (4 * (j / 32 % 2))) & 15;
    }
};

// Then 32 bytes of the codes' fifth bits, and 128 of their low four
struct Q5_K : SixBitScales<TensorType::Q5_K> {
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        const uint32_t low = fields_at<4>(b + 48 + 32 * (q / 16) + 4 * (q % 8), 4 * (q / 8 % 2));
        return low | fields_at<1>(b + 16 + 4 * (q % 8), q / 8) << 4;
    }
};

// 128 bytes of the codes' low four bits, 64 of their high two, 16 signed scales, scale
struct Q6_K : Quantised<TensorType::Q6_K, 16, Sum::OfSegment> {
    static constexpr int group_scales_at = 192, scale_at = 208;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b + scale_at); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return int8_t(b[group_scales_at + g]); }
    // The stored values are 32 above the codes.
    TANDEM_PORTABLE static uint32_t indices(const uint8_t* b, int q) {
        const uint32_t low = fields_at<4>(b + 64 * (q / 32) + 4 * (q % 16), 4 * (q / 16 % 2));
        return low | fields_at<2>(b + 128 + 32 * (q / 32) + 4 * (q % 8), 2 * (q / 8 % 4)) << 4;
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return subtract_bytes(indices(b, q), 32 * each_byte);
    }
};

}  // namespace tandem::quant
