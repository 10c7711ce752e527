// Blocks of 32 weights whose scales are 8-bit floats: MXFP4 and the ROCmFPX family. See block.h.
#pragma once

#include "formats/quant/block.h"

namespace tandem::quant {

// An exponent, then 16 bytes of E2M1 numbers. The levels are doubled to integers, and the scale is halved.
struct MXFP4 : Quantised<TensorType::MXFP4, 32, Sum::Of32> {
    using Codes = Levels<0x0c08060403020100, 0xf4f8fafcfdfeff00>;
    static constexpr int codes_at = 1, scales_at = 0;

    TANDEM_PORTABLE static float scale_of(uint32_t byte) {
        return float_of(byte < 2 ? 0x00200000U << byte : (byte - 1) << 23);
    }
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return scale_of(b[scales_at]); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static uint32_t indices(const uint8_t* b, int q) { return split_nibbles(b + codes_at, q); }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return Codes::of(indices(b, q)); }
};

// A ROCmFPX scale is half of an E4M3 number, and so a whole number of this unit. Invalid bytes are 0.
constexpr float rocmfp_unit = 0x1p-10F;
TANDEM_PORTABLE int rocmfp_units(int byte) {
    return byte >= 0x7f ? 0 : byte < 8 ? byte : (8 + (byte & 7)) << ((byte >> 3) - 1);
}

// The codes, then a scale byte for each group.
template <TensorType Type, int Bits, int Group = 16, Sum Covers = Sum::Of16>
struct RocmFp : Quantised<Type, Group, Covers> {
    static constexpr int bits = Bits, codes_at = 0, scales_at = 4 * Bits;

    TANDEM_PORTABLE static float scale_of(uint32_t byte) { return rocmfp_unit * float(rocmfp_units(int(byte))); }
    TANDEM_PORTABLE static float scale(const uint8_t* /*b*/) { return rocmfp_unit; }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return rocmfp_units(b[scales_at + g]); }

    // Four stored codes. Other than nibbles, they are the fields of one little-endian number.
    TANDEM_PORTABLE static uint32_t indices(const uint8_t* b, int q) {
        if constexpr (Bits == 2) return spread_fields<2>(b[q]);
        if constexpr (Bits == 3) return spread_fields<3>(short_at(b + 3 * q / 2) >> (4 * (q % 2)));
        if constexpr (Bits == 4) return split_nibbles(b, q);
        if constexpr (Bits == 6) return spread_fields<6>(word_at(b + 3 * q));
        return word_at(b + 4 * q);
    }
};

// The levels are those of E2M1, but the largest is 10.
using RocmFp4Levels = Levels<0x0a08060403020100, 0xf6f8fafcfdfeff00>;

struct ROCMFP4 : RocmFp<TensorType::ROCMFP4, 4> {
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return RocmFp4Levels::of(indices(b, q)); }
};

struct ROCMFP4_FAST : RocmFp<TensorType::ROCMFP4_FAST, 4, 32, Sum::Of32> {
    using Codes = RocmFp4Levels;
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return Codes::of(indices(b, q)); }
};

// A code is a sign and a magnitude.
struct ROCMFP6 : RocmFp<TensorType::ROCMFP6, 6> {
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        const uint32_t stored = indices(b, q);
        return with_signs(stored & (31 * each_byte), (stored >> 5) & each_byte);
    }
};

struct ROCMFP8 : RocmFp<TensorType::ROCMFP8, 8, 32> {
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return indices(b, q); }
};

struct ROCMFP3 : RocmFp<TensorType::ROCMFP3, 3> {
    using Codes = Levels<0xfcfeff0004020100>;  // 0, 1, 2, 4, and their negatives
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return Codes::of(indices(b, q)); }
};

struct ROCMFP2 : RocmFp<TensorType::ROCMFP2, 2> {
    using Codes = Levels<0x020100ff>;  // -1, 0, 1, 2
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return Codes::of(indices(b, q)); }
};

// This reads the same bytes with one scale and one offset for the block.
struct ROCMFP2_AFFINE : RocmFp<TensorType::ROCMFP2_AFFINE, 2, 32> {
    static constexpr bool has_offset = true;
    TANDEM_PORTABLE static float offset_scale(const uint8_t* /*b*/) { return rocmfp_unit; }
    TANDEM_PORTABLE static int group_offset(const uint8_t* b, int /*g*/) { return rocmfp_units(b[scales_at + 1]); }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return indices(b, q); }
};

// A stored code is the index of a level, and the top bit of a scale byte chooses the codebook. See codebooks.h.
template <TensorType Type, class FixedType>
struct Mixed : RocmFp<Type, FixedType::bits> {
    using Fixed = FixedType;  // whose levels a matrix without learned codebooks has

    TANDEM_PORTABLE static int codebook(const uint8_t* b, int g) { return b[Fixed::scales_at + g] >> 7; }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) {
        return rocmfp_units(b[Fixed::scales_at + g] & 0x7f);
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return Fixed::indices(b, q); }
};

using ROCMFP3_MIX = Mixed<TensorType::ROCMFP3_MIX, ROCMFP3>;
using ROCMFP2_MIX = Mixed<TensorType::ROCMFP2_MIX, ROCMFP2>;

}  // namespace tandem::quant
