#include "backend/cpu/kernels.h"

namespace tandem::backend::cpu {
namespace {

using quant::IQ2_XXS;

uint8_t biased_code(unsigned level, bool negative) {
    const int magnitude = int(IQ2_XXS::levels >> (8 * level)) & 255;
    return uint8_t(iq2_bias + (negative ? -magnitude : magnitude));
}

// Each sign goes to the nibble that holds its weight's level, in one of the two bits that the level leaves free.
uint8_t scattered_signs(uint8_t seven) {
    constexpr int place[8] = {2, 0, 6, 4, 3, 1, 7, 5};
    uint8_t block[IQ2_XXS::bytes] = {};
    block[6] = seven;
    const uint32_t signs = IQ2_XXS::signs(block, 0);
    uint32_t scattered = 0;
    for (int j = 0; j < 8; ++j) scattered |= ((signs >> j) & 1) << place[j];
    return uint8_t(scattered);
}

Iq2Tables make_tables() {
    Iq2Tables tables{};
    for (int index = 0; index < 256; ++index) {
        tables.first_levels[index] = uint8_t(quant::iq2_xxs_pattern(index));
        tables.last_levels[index] = uint8_t(quant::iq2_xxs_pattern(index) >> 8);
    }
    for (int seven = 0; seven < 128; ++seven) tables.signs[seven] = scattered_signs(uint8_t(seven));
    for (unsigned nibble = 0; nibble < 16; ++nibble) {
        tables.codes[0][nibble] = biased_code(nibble & 3, (nibble & 4) != 0);   // weights 0 and 2
        tables.codes[1][nibble] = biased_code(nibble >> 2, (nibble & 1) != 0);  // 1 and 3
        tables.codes[2][nibble] = biased_code(nibble & 3, (nibble & 8) != 0);   // 4 and 6
        tables.codes[3][nibble] = biased_code(nibble >> 2, (nibble & 2) != 0);  // 5 and 7
    }
    return tables;
}

}  // namespace

const Iq2Tables& iq2_tables() {
    static const Iq2Tables tables = make_tables();
    return tables;
}

}  // namespace tandem::backend::cpu
