#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu {
namespace {

int magnitude_of(unsigned level) { return int(quant::IQ2_XXS::levels >> (8 * (level & 3))) & 255; }

template <class Pattern, int Size>
void split_into_bytes(Pattern pattern, uint8_t (&bytes)[2][Size]) {
    for (int index = 0; index < Size; ++index) {
        bytes[0][index] = uint8_t(pattern(index));
        bytes[1][index] = uint8_t(pattern(index) >> 8);
    }
}

void fill_iq1(ByteGrids& grids) {
    const auto packed = [](int four) {
        return uint8_t((four & 3) + 3 * (four >> 2 & 3) + 9 * (four >> 4 & 3) + (four & 0xc0));
    };
    for (int index = 0; index < 2048; ++index) {
        const int pattern = quant::iq1_pattern(index),
                  is_second = int(pattern >> 8 != quant::iq1_pattern(index / 16 * 16) >> 8);
        grids.iq1_first[index] = uint8_t(packed(pattern & 255) | is_second << 5);
        grids.iq1_last[128 * is_second + index / 16] = packed(pattern >> 8);
    }
    for (int bits = 0; bits < 64; ++bits) {
        const int levels[4] = {bits % 32 % 3, bits % 32 / 3 % 3, bits % 32 / 9, bits & 3};
        for (int j = 0; j < 4; ++j)
            grids.iq1_codes[j][bits] = uint8_t(iq1_bias + 8 * (levels[j] - 1) + (bits < 32 ? 1 : -1));
    }
}

template <class Pattern, int Size>
void fill_iq3(Pattern pattern, uint64_t magnitudes, Iq3ByteGrid<Size>& grid) {
    split_into_bytes(pattern, grid.levels);
    for (int level = 0; level < 8; ++level) {
        const auto magnitude = int(magnitudes >> (8 * level) & 255);
        grid.codes[level] = uint8_t(iq3_bias + magnitude);
        grid.codes[8 + level] = uint8_t(iq3_bias - magnitude);
    }
}

ByteGrids make_byte_grids() {
    ByteGrids grids{};
    fill_iq1(grids);
    split_into_bytes(quant::iq2_xs_pattern, grids.iq2_xs);
    split_into_bytes(quant::iq2_s_pattern, grids.iq2_s);
    fill_iq3(quant::iq3_xxs_pattern, quant::IQ3_XXS::Magnitudes::low, grids.iq3_xxs);
    fill_iq3(quant::iq3_s_pattern, 0x0f0d0b0907050301, grids.iq3_s);
    return grids;
}

Iq2ByteTables make_byte_tables() {
    Iq2ByteTables tables{};
    split_into_bytes(quant::iq2_xxs_pattern, tables.levels);
    constexpr int level_place[4] = {0, 2, 2, 4}, sign_place[4] = {4, 5, 0, 1};
    for (int j = 0; j < 4; ++j) {
        for (unsigned bits = 0; bits < 64; ++bits) {
            const int magnitude = magnitude_of(bits >> level_place[j]);
            tables.codes[j][bits] = uint8_t(iq2_bias + (((bits >> sign_place[j]) & 1) != 0 ? -magnitude : magnitude));
        }
    }
    return tables;
}

// For each magnitude and each of the four bits, some nibble has that value and is negated by flipping that bit.
constexpr int nibble_values[16] = {8, -8, -8, 25, -8, 25, 43, -25, -8, 43, 25, -25, 43, -43, -43, 0};

uint32_t nibble_for(int magnitude, int sign_bit) {
    uint32_t nibble = 0;
    while (nibble_values[nibble] != magnitude || nibble_values[nibble ^ (1U << sign_bit)] != -magnitude) ++nibble;
    return nibble;
}

uint32_t nibbles_for(unsigned pattern) {
    uint32_t nibbles = 0;
    for (int j = 0; j < 8; ++j)
        nibbles |= nibble_for(magnitude_of(pattern >> (2 * j)), j % 4) << (8 * (j % 4) + 4 * (j / 4));
    return nibbles;
}

Iq2NibbleTables make_nibble_tables() {
    Iq2NibbleTables tables{};
    for (int index = 0; index < 256; ++index) tables.octets[index] = nibbles_for(quant::iq2_xxs_pattern(index));
    for (unsigned nibble = 0; nibble < 16; ++nibble) tables.codes[nibble] = uint8_t(iq2_bias + nibble_values[nibble]);
    return tables;
}

StagedGrids make_staged_grids() {
    const auto of_octet = [](uint32_t pattern) {
        return quant::spread_fields<2>(pattern) | quant::spread_fields<2>(pattern >> 8) << 4;
    };
    StagedGrids grids{};
    for (int i = 0; i < 2048; ++i) grids.iq1[i] = of_octet(quant::iq1_pattern(i));
    for (int i = 0; i < 512; ++i) grids.iq2_xs[i] = nibbles_for(quant::iq2_xs_pattern(i));
    for (int i = 0; i < 1024; ++i) grids.iq2_s[i] = nibbles_for(quant::iq2_s_pattern(i));
    for (int i = 0; i < 256; ++i) grids.iq3_xxs[i] = quant::spread_fields<4>(quant::iq3_xxs_pattern(i));
    for (int i = 0; i < 512; ++i) grids.iq3_s[i] = quant::spread_fields<4>(quant::iq3_s_pattern(i));
    return grids;
}

ByteValueGrids make_byte_value_grids() {
    using namespace quant;
    const auto iq2_octet = [](uint32_t pattern) {
        return iq2_quad(pattern, 0, 0) | uint64_t{iq2_quad(pattern, 0, 1)} << 32;
    };
    ByteValueGrids grids{};
    for (int i = 0; i < 2048; ++i)
        grids.iq1[i] = 8 * (spread_fields<2>(iq1_pattern(i)) | uint64_t{spread_fields<2>(iq1_pattern(i) >> 8)} << 32);
    for (int i = 0; i < 256; ++i) grids.iq2_xxs[i] = iq2_octet(iq2_xxs_pattern(i));
    for (int i = 0; i < 512; ++i) grids.iq2_xs[i] = iq2_octet(iq2_xs_pattern(i));
    for (int i = 0; i < 1024; ++i) grids.iq2_s[i] = iq2_octet(iq2_s_pattern(i));
    for (int i = 0; i < 256; ++i) grids.iq3_xxs[i] = IQ3_XXS::Magnitudes::of(spread_fields<4>(iq3_xxs_pattern(i)));
    for (int i = 0; i < 512; ++i) grids.iq3_s[i] = IQ3_S::magnitudes(i);
    return grids;
}

}  // namespace

const ByteValueGrids& byte_value_grids() {
    static const ByteValueGrids grids = make_byte_value_grids();
    return grids;
}

const ByteGrids& byte_grids() {
    static const ByteGrids grids = make_byte_grids();
    return grids;
}

const StagedGrids& staged_grids() {
    static const StagedGrids grids = make_staged_grids();
    return grids;
}

const Iq2ByteTables& iq2_byte_tables() {
    static const Iq2ByteTables tables = make_byte_tables();
    return tables;
}

const Iq2NibbleTables& iq2_nibble_tables() {
    static const Iq2NibbleTables tables = make_nibble_tables();
    return tables;
}

}  // namespace tandem::ops::cpu
