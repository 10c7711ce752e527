// The unpackers of the IQ types whose codes come from a grid, for the layouts of formats/quant/iq_types.h. The table
// look-ups set their speed. AVX-512 has unpack_grid_bytes.h in their place.
#include "ops/core/cpu/kernels/transposed.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
#ifdef TANDEM_KERNELS_AVX512

StagedType grid_type(gguf::TensorType type) { return general_type(type); }

#else
namespace {

constexpr int segment_octets = segment_width / 8;

// The IQ types begin with a scale, after which their bytes are whole words.
TANDEM_PORTABLE void transpose_iq(Blocks blocks, int bytes, float factor, Words* words, StagedSegment& out) {
    transpose_words(blocks, 0, 4, words);
    store(out.scale, halves_to_floats(words[0]) * all_floats(factor));
    transpose_words(blocks, 2, bytes / 4, words);
}

// Byte k of `nibbles` selects the level of weight k, and its high nibble that of weight k + 4.
TANDEM_PORTABLE void store_octet(const uint8_t* levels, const Words& nibbles, int octet, StagedSegment& out) {
    store(out.codes[2 * octet], look_up(levels, nibbles));
    store(out.codes[2 * octet + 1], look_up(levels, nibbles >> 4));
}

// A nibble n is the scale 2n + 1.
template <int Count>
TANDEM_PORTABLE void store_odd_scales(const Words* nibbles, StagedSegment& out) {
#pragma GCC unroll 16
    for (int g = 0; g < Count; ++g)
        store(out.group_scales[g], (((nibbles[g / 8] >> (4 * (g % 8))) & 15) << 1) | all_words(1));
}

// The levels are -7, 1 and 9 eighths, or two eighths less from the ninth level on.
constexpr const uint8_t* iq1_levels = biased_levels<quant::Levels<0x0901f9, 0x07fff7> >.codes;

void unpack_iq1_s(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    Words words[quant::IQ1_S::bytes / 4];
    transpose_iq(blocks, quant::IQ1_S::bytes, 0.125F, words, out);
    const uint32_t* grid = staged_grids().iq1;
#pragma GCC unroll 1
    for (int span = 0; span < segment_spans; ++span) {
        const Words high = words[8 + span / 2] >> (16 * (span % 2));
        const Words down = pick_bytes(high, each_byte) & (0x80 * each_byte), moved = down | (down >> 4);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const Words index = ((words[span] >> (8 * i)) & 255) | (((high >> (3 * i)) & 7) << 8);
            store_octet(iq1_levels, look_up_words(grid, index) | moved, 4 * span + i, out);
        }
        store(out.group_scales[span], ((high >> 11) & 14) | all_words(1));
    }
}

void unpack_iq1_m(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    Words words[quant::IQ1_M::bytes / 4];
    transpose_words(blocks, 0, quant::IQ1_M::bytes / 4, words);
    const Words *tail = words + 12, half = ((tail[0] >> 12) & 0xf) | ((tail[0] >> 24) & 0xf0) |
                                           ((tail[1] >> 4) & 0xf00) | ((tail[1] >> 16) & 0xf000);
    store(out.scale, halves_to_floats(half) * all_floats(0.125F));
    const uint32_t* grid = staged_grids().iq1;
#pragma GCC unroll 1
    for (int span = 0; span < segment_spans; ++span) {
        const Words high = words[8 + span / 2] >> (16 * (span % 2));
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const Words nibble = high >> (4 * i), down = pick_bytes(nibble, 0) & (8 * each_byte);
            const Words index = ((words[span] >> (8 * i)) & 255) | ((nibble & 7) << 8);
            store_octet(iq1_levels, look_up_words(grid, index) | down | (down << 4), 4 * span + i, out);
        }
        const Words scales = tail[span / 4] >> (16 * (span / 2 % 2) + 6 * (span % 2));
        store(out.group_scales[2 * span], ((scales << 1) & 14) | all_words(1));
        store(out.group_scales[2 * span + 1], ((scales >> 2) & 14) | all_words(1));
    }
}

TANDEM_PORTABLE LevelTable iq2_levels() {
    LevelTable levels;
    memcpy(levels.codes, iq2_nibble_tables().codes, sizeof levels.codes);
    for (uint8_t& code : levels.codes) code += staged_bias - iq2_bias;
    return levels;
}

// Signs are applied as in unpack_iq2_nibbles.h.
void unpack_iq2_xs(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    Words words[quant::IQ2_XS::bytes / 4];
    transpose_iq(blocks, quant::IQ2_XS::bytes, 0.125F, words, out);
    const StagedGrids& grids = staged_grids();
    const LevelTable levels = iq2_levels();
#pragma GCC unroll 1
    for (int pair = 0; pair < segment_octets / 2; ++pair) {
        const Words signs = with_eighth_signs((words[pair] >> 9) & 0x007f007f);
#pragma GCC unroll 2
        for (int i = 0; i < 2; ++i) {
            const Words flips = pick_bytes(signs, 2 * i * each_byte) & 0x88442211;
            const Words nibbles = look_up_words(grids.iq2_xs, (words[pair] >> (16 * i)) & 511) ^ flips;
            store_octet(levels.codes, nibbles, 2 * pair + i, out);
        }
    }
    store_odd_scales<segment_octets / 2>(words + 16, out);
}

// Signs are applied as in unpack_iq2_nibbles.h.
void unpack_iq2_s(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    Words words[quant::IQ2_S::bytes / 4];
    transpose_iq(blocks, quant::IQ2_S::bytes, 0.125F, words, out);
    const uint32_t* grid = staged_grids().iq2_s;
    const LevelTable levels = iq2_levels();
#pragma GCC unroll 1
    for (int o = 0; o < segment_octets; ++o) {
        const Words flips = pick_bytes(words[8 + o / 4] >> (8 * (o % 4)), 0) & 0x88442211;
        const Words low = (words[o / 4] >> (8 * (o % 4))) & 255, high = (words[16 + o / 16] >> (2 * (o % 16))) & 3;
        const Words nibbles = look_up_words(grid, low | (high << 8)) ^ flips;
        store_octet(levels.codes, nibbles, o, out);
    }
    store_odd_scales<segment_octets / 2>(words + 18, out);
}

void unpack_iq3_xxs(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    const uint8_t* levels = biased_levels<SignedLevels<quant::IQ3_XXS::Magnitudes::low> >.codes;
    const StagedGrids& grids = staged_grids();
    Words words[quant::IQ3_XXS::bytes / 4];
    transpose_iq(blocks, quant::IQ3_XXS::bytes, 0.25F, words, out);
#pragma GCC unroll 1
    for (int span = 0; span < segment_spans; ++span) {
        const Words signs = with_eighth_signs(sign_fields(words[16 + span]));
#pragma GCC unroll 1
        for (int i = 0; i < 8; ++i) {
            const Words entry = look_up_words(grids.iq3_xxs, (words[2 * span + i / 4] >> (8 * (i % 4))) & 255);
            store(out.codes[8 * span + i], look_up(levels, entry | (fields_from<1>(signs, 4 * i) << 3)));
        }
        store(out.group_scales[span], (words[16 + span] >> 27) | all_words(1));
    }
}

void unpack_iq3_s(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    const uint8_t* levels = biased_levels<SignedLevels<0x0f0d0b0907050301> >.codes;
    const uint32_t* grid = staged_grids().iq3_s;
    Words words[quant::IQ3_S::bytes / 4];
    transpose_iq(blocks, quant::IQ3_S::bytes, 1, words, out);
#pragma GCC unroll 1
    for (int span = 0; span < segment_spans; ++span) {
        const Words ninth_bits = (words[16 + span / 4] >> (8 * (span % 4))) << 8;
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) {
            const Words index = ((words[2 * span + i / 4] >> (8 * (i % 4))) & 255) | ((ninth_bits >> i) & 256);
            const Words negative = fields_from<1>(words[18 + span], 4 * i) << 3;
            store(out.codes[8 * span + i], look_up(levels, look_up_words(grid, index) | negative));
        }
    }
    store_odd_scales<segment_spans>(words + 26, out);
}

}  // namespace

StagedType grid_type(gguf::TensorType type) {
    switch (type) {
        using enum gguf::TensorType;
        case IQ1_S: return staged_as<quant::IQ1_S>(Staging::SegmentBy32, unpack_iq1_s);
        case IQ1_M: return staged_as<quant::IQ1_M>(Staging::SegmentBy16, unpack_iq1_m);
        case IQ2_XS: return staged_as<quant::IQ2_XS>(Staging::SegmentBy16, unpack_iq2_xs);
        case IQ2_S: return staged_as<quant::IQ2_S>(Staging::SegmentBy16, unpack_iq2_s);
        case IQ3_XXS: return staged_as<quant::IQ3_XXS>(Staging::SegmentBy32, unpack_iq3_xxs);
        case IQ3_S: return staged_as<quant::IQ3_S>(Staging::SegmentBy32, unpack_iq3_s);
        default: return general_type(type);
    }
}

#endif
}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
