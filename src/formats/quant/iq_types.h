// ggml's IQ types, whose codes come from fixed grids or levels. See block.h. An octet is eight weights.
#pragma once

#include "formats/quant/block.h"
#include "formats/quant/iq_grids.h"

namespace tandem::quant {

// The eighth sign makes the number of negative weights even.
TANDEM_PORTABLE uint32_t with_even_parity(uint32_t seven) {
    return seven | ((0x6996U >> ((seven ^ (seven >> 4)) & 15)) & 1) << 7;
}

// Applies to the magnitudes of quad q its four of the octet's signs.
TANDEM_PORTABLE uint32_t signed_quad(uint32_t magnitudes, uint32_t signs, int q) {
    return with_signs(magnitudes, spread_fields<1>(signs >> (4 * (q % 2))));
}

// The levels 8, 25 and 43.
TANDEM_PORTABLE uint32_t iq2_quad(uint32_t pattern, uint32_t signs, int q) {
    const uint32_t level = spread_fields<2>(pattern >> (8 * (q % 2)));
    return signed_quad(8 * each_byte + 17 * level + ((level >> 1) & each_byte), signs, q);
}

// In eighths: the levels -1, 0 and 1, all moved up or down by one eighth.
TANDEM_PORTABLE uint32_t iq1_quad(int index, bool down, int q) {
    const uint32_t level = spread_fields<2>(iq1_pattern(index) >> (8 * (q % 2)));
    return subtract_bytes(8 * level, (down ? 9 : 7) * each_byte);
}

// scale, the low bytes of 32 grid indices, and for each group their high bits, a 3-bit scale and the direction
struct IQ1_S : Quantised<TensorType::IQ1_S, 32, Sum::OfSegment> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b) * 0.125F; }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return 2 * ((b[35 + 2 * g] >> 4) & 7) + 1; }
    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int octet) {
        return b[2 + octet] | ((short_at(b + 34 + 2 * (octet / 4)) >> (3 * (octet % 4))) & 7) << 8;
    }
    TANDEM_PORTABLE static bool moves_down(const uint8_t* b, int g) { return b[35 + 2 * g] >= 0x80; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return iq1_quad(grid_index(b, q / 2), moves_down(b, q / 8), q);
    }
};

// The low bytes of 32 grid indices, a nibble with the rest and the direction of each, then four times four 3-bit
// scales and a nibble of the scale
struct IQ1_M : Quantised<TensorType::IQ1_M, 16, Sum::OfSegment> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) {
        return half_to_float(uint16_t(b[49] >> 4 | (b[51] & 0xf0) | (b[53] & 0xf0) << 4 | (b[55] & 0xf0) << 8)) *
               0.125F;
    }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) {
        return 2 * ((short_at(b + 48 + 2 * (g / 4)) >> (3 * (g % 4))) & 7) + 1;
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        const int high = nibble_at(b + 32, q / 2);
        return iq1_quad(b[q / 2] | (high & 7) << 8, high >= 8, q);
    }
};

// For types in which a group has a word of four times seven signs and a 4-bit scale, `Stride` bytes after the last.
template <TensorType Type, int First, int Stride>
struct SignWords : Quantised<Type, 32, Sum::OfSegment> {
    TANDEM_PORTABLE static uint32_t group_word(const uint8_t* b, int g) {
        return word_at(b + First + Stride * size_t(g));
    }
    TANDEM_PORTABLE static uint32_t signs(const uint8_t* b, int octet) {
        return with_even_parity((group_word(b, octet / 4) >> (7 * (octet % 4))) & 127);
    }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return int(2 * (group_word(b, g) >> 28) + 1); }
};

// scale, then for each group four grid indices and its word
struct IQ2_XXS : SignWords<TensorType::IQ2_XXS, 6, 8> {
    static constexpr uint32_t levels = 8 | 25 << 8 | 43 << 16;

    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int octet) { return b[2 + 8 * (octet / 4) + octet % 4]; }
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b) * 0.125F; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return iq2_quad(iq2_xxs_pattern(grid_index(b, q / 2)), signs(b, q / 2), q);
    }
};

// scale, for each octet a 9-bit grid index and seven signs, 8 bytes of 4-bit scales
struct IQ2_XS : Quantised<TensorType::IQ2_XS, 16, Sum::OfSegment> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b) * 0.125F; }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return 2 * nibble_at(b + 66, g) + 1; }
    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int octet) { return short_at(b + 2 + 2 * octet) & 511; }
    TANDEM_PORTABLE static uint32_t signs(const uint8_t* b, int octet) {
        return with_even_parity(b[3 + 2 * octet] >> 1);
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return iq2_quad(iq2_xs_pattern(grid_index(b, q / 2)), signs(b, q / 2), q);
    }
};

// scale, the low bytes of 32 grid indices, 32 bytes of signs, the indices' high two bits, 8 bytes of 4-bit scales
struct IQ2_S : Quantised<TensorType::IQ2_S, 16, Sum::OfSegment> {
    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int octet) {
        return b[2 + octet] | ((b[66 + octet / 4] >> (2 * (octet % 4))) & 3) << 8;
    }
    TANDEM_PORTABLE static uint32_t signs(const uint8_t* b, int octet) { return b[34 + octet]; }
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b) * 0.125F; }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return 2 * nibble_at(b + 74, g) + 1; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return iq2_quad(iq2_s_pattern(grid_index(b, q / 2)), signs(b, q / 2), q);
    }
};

// scale, a grid index for each quad, the groups' words
struct IQ3_XXS : SignWords<TensorType::IQ3_XXS, 66, 4> {
    using Magnitudes = Levels<0x3e342c241c140c04>;

    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int q) { return b[2 + q]; }
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b) * 0.25F; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return signed_quad(Magnitudes::of(spread_fields<4>(iq3_xxs_pattern(grid_index(b, q)))), signs(b, q / 2), q);
    }
};

// scale, the low bytes of 64 grid indices, their ninth bits, 32 bytes of signs, 4 bytes of 4-bit scales. The levels are
// the odd numbers up to 15.
struct IQ3_S : Quantised<TensorType::IQ3_S, 32, Sum::OfSegment> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return 2 * nibble_at(b + 106, g) + 1; }
    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int q) {
        return b[2 + q] | ((b[66 + q / 8] >> (q % 8)) & 1) << 8;
    }
    TANDEM_PORTABLE static uint32_t signs(const uint8_t* b, int octet) { return b[74 + octet]; }
    TANDEM_PORTABLE static uint32_t magnitudes(int index) {
        return 2 * spread_fields<4>(iq3_s_pattern(index)) + each_byte;
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return signed_quad(magnitudes(grid_index(b, q)), signs(b, q / 2), q);
    }
};

// -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
using Iq4Levels = Levels<0xf6eaddcfbfad9881, 0x7159453526190d01>;

// scale, 16 bytes of 4-bit indices
struct IQ4_NL : Quantised<TensorType::IQ4_NL, 32> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) { return Iq4Levels::of(split_nibbles(b + 2, q)); }
};

// scale, the high two bits of eight scales, their low four, then 16 bytes of 4-bit indices for each group
struct IQ4_XS : Quantised<TensorType::IQ4_XS, 32> {
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) {
        return nibble_at(b + 4, g) + 16 * ((short_at(b + 2) >> (2 * g)) & 3) - 32;
    }
    TANDEM_PORTABLE static uint32_t quad(const uint8_t* b, int q) {
        return Iq4Levels::of(split_nibbles(b + 8 + 16 * (q / 8), q % 8));
    }
};

}  // namespace tandem::quant
