// IQ2_XXS for AVX-512, whose byte permutations look up 64 octets at once, without a gather.
//
// A byte of a lane stands for one octet throughout, so word i of a group holds weights i, i + 8, i + 16 and i + 24.
// The grid gives an octet's levels as two bytes. Two levels and their two signs then make a 6-bit index, which two
// tables turn into the two codes. The two vector ports set the speed.
#pragma once

#include "ops/core/cpu/kernels/byte_tables.h"

namespace tandem::ops::cpu::avx512 {

// The signs of weights 0 and 1 go above their levels, those of 2 and 3 below, and the other four two bits higher. The
// stored signs begin at bit `First` of each byte. Both that and the eighth sign, where it is the parity of the seven,
// are linear in the bits.
template <int First, bool HasParity>
TANDEM_PORTABLE Words iq2_signs(const Words& stored) {
    constexpr uint64_t matrix = [] {
        constexpr int place[8] = {4, 5, 0, 1, 6, 7, 2, 3};
        uint64_t rows = 0;
        for (int j = 0; j < 8; ++j)
            rows |= uint64_t((j < 7 || !HasParity ? 1 << j : 0x7f) << First) << (8 * (7 - place[j]));
        return rows;
    }();
    return mapped_bits<matrix>(stored);
}

// Each byte has the levels of four weights. Hands over words `first` to `first` + 3 of a group.
template <class Sink>
TANDEM_PORTABLE void take_iq2_quads(const Iq2ByteTables& tables, const Words& levels, const Words& signs, int g,
                                    int first, Sink& sink) {
    const Words pairs[2] = {merge_bits(0x0f0f0f0f, levels, signs), merge_bits(0x03030303, signs, levels >> 2)};
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) sink.take(g, first + j, look_up_64(tables.codes[j], pairs[j / 2]));
}

template <>
struct Unpacker<quant::IQ2_XXS> : UnpackerOf<quant::IQ2_XXS, GroupScale::Integer> {
    static constexpr int bias = iq2_bias;

    TANDEM_PORTABLE static void order_inputs(const uint8_t* from, int8_t* to) {
        transpose_inputs<8, 0x18100800>(from, to);
    }

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[4];
        blocks.load(0, words);
        scales.scale = block_scale(halves_to_floats(words[0]));
#pragma GCC unroll 1
        for (int g = 0; g < groups; g += 2) {
            blocks.load(2 + 8 * g, words);
            unpack_group(g, words[0], words[1], sink);
            unpack_group(g + 1, words[2], words[3], sink);
        }
    }

    template <class Sink>
    TANDEM_PORTABLE void unpack_group(int g, const Words& indices, const Words& signs_and_scale, Sink& sink) const {
        const Words all_signs = signs_of(signs_and_scale);
        const auto index = WideIndex<256>::of(indices, {});
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
            take_iq2_quads(tables_, index.look_up(tables_.levels[half]), all_signs >> (2 * half), g, 4 * half, sink);
        }
        sink.finish(g, (signs_and_scale >> 27) | all_words(1));
    }

    TANDEM_PORTABLE static Floats block_scale(const Floats& stored) { return stored * all_floats(0.125F); }

private:
    TANDEM_PORTABLE static Words signs_of(const Words& signs_and_scale) {
        return iq2_signs<0, true>(bytes_at_bits(signs_and_scale, 0x150e0700));
    }

    const Iq2ByteTables& tables_ = iq2_byte_tables();
};

}  // namespace tandem::ops::cpu::avx512
