// The other IQ grids for AVX-512, in the manner of unpack_iq2_bytes.h: a byte of a lane stands for one grid entry, and
// the inputs are reordered to match. A table takes one permutation for each 64 bytes, and those set the speed.
#pragma once

#include "ops/core/cpu/kernels/unpack_iq2_bytes.h"

namespace tandem::ops::cpu::avx512 {

// Transposes `Count` words of each row, from a byte offset. Nothing beyond them is read.
template <int Count>
TANDEM_PORTABLE void load_words_from(Blocks blocks, int offset, Words (&words)[Count]) {
#pragma GCC unroll 8
    for (int at = 0; at < Count; at += 4)
        blocks.load(offset + 4 * smaller(at, Count - 4), words + smaller(at, Count - 4));
}

TANDEM_PORTABLE Floats leading_scale(Blocks blocks, float factor) {
    Words words[4];
    blocks.load(0, words);
    return halves_to_floats(words[0]) * all_floats(factor);
}

// The field at a bit of a word, of value n, is the scale 2n + 1.
TANDEM_PORTABLE Words odd_scale(const Words& word, int bit, uint32_t mask) {
    return (((word >> bit) & mask) << 1) | all_words(1);
}

// A type with a scale for every 16 weights needs words that stay within two octets. So the bytes for the first and
// the last four weights of four octets are regrouped into those of each pair of octets.
template <class T>
struct UnpackerByPairs : UnpackerOf<T, GroupScale::Integer, 4> {
    TANDEM_PORTABLE static void order_inputs(const uint8_t* from, int8_t* to) {
        transpose_inputs<4, 0x0c040800>(from, to);
    }
    TANDEM_PORTABLE static Words of_pair(int pair, const Words& first, const Words& last) {
        return pair == 0 ? merge_bits(0xffff, first, last << 16) : merge_bits(0xffff, first >> 16, last);
    }
};

// See ByteGrids for the tables.
class Iq1Grid {
public:
    // `upper` has the three high bits of each index.
    TANDEM_PORTABLE void find(const Words& low, const Words& upper, Words (&quads)[2]) const {
        const auto index = WideIndex<2048>::of(low, upper);
        quads[0] = index.look_up(grids_.iq1_first);
        const WideIndex<256> run{merge_bits(0xf0f0f0f0, upper << 4, low >> 4),
                                 {index.high[4], bytes_with_bit(quads[0], 5)}};
        quads[1] = run.look_up(grids_.iq1_last);
    }
    // Bit 5 of a byte of `down` is its octet's direction.
    template <class Sink>
    TANDEM_PORTABLE void take(const Words& quads, const Words& down, int g, int first, Sink& sink) const {
        const Words three = merge_bits(0x1f1f1f1f, quads, down), fourth = merge_bits(0x1f1f1f1f, quads >> 6, down);
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) sink.take(g, first + j, look_up_64(grids_.iq1_codes[j], j < 3 ? three : fourth));
    }

private:
    const ByteGrids& grids_ = byte_grids();
};

template <>
struct Unpacker<quant::IQ1_S> : UnpackerOf<quant::IQ1_S, GroupScale::Integer> {
    static constexpr int bias = iq1_bias;

    TANDEM_PORTABLE static void order_inputs(const uint8_t* from, int8_t* to) {
        transpose_inputs<8, 0x18100800>(from, to);
    }

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        scales.scale = leading_scale(blocks, 0.125F);
        Words words[12], quads[2];
        load_words_from(blocks, 2, words);
#pragma GCC unroll 1
        for (int g = 0; g < groups; ++g) {
            const Words fields = words[8 + g / 2] >> (16 * (g % 2)), down = bytes_at_bits(fields, 0x0a0a0a0a);
            grid.find(words[g], bytes_at_bits(fields, 0x09060300), quads);
            grid.take(quads[0], down, g, 0, sink);
            grid.take(quads[1], down, g, 4, sink);
            sink.finish(g, odd_scale(fields, 12, 7));
        }
    }

    Iq1Grid grid{};
};

template <>
struct Unpacker<quant::IQ1_M> : UnpackerByPairs<quant::IQ1_M> {
    static constexpr int bias = iq1_bias;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[14], quads[2];
        load_words_from(blocks, 0, words);
        const Words half = ((words[12] >> 12) & 0xf) | ((words[12] >> 24) & 0xf0) | ((words[13] >> 4) & 0xf00) |
                           ((words[13] >> 16) & 0xf000);
        scales.scale = halves_to_floats(half) * all_floats(0.125F);
#pragma GCC unroll 1
        for (int span = 0; span < segment_spans; ++span) {
            const Words nibbles = words[8 + span / 2] >> (16 * (span % 2));
            const Words fields = words[12 + span / 4] >> (16 * (span / 2 % 2) + 6 * (span % 2));
            grid.find(words[span], bytes_at_bits(nibbles, 0x0c080400), quads);
#pragma GCC unroll 2
            for (int pair = 0; pair < 2; ++pair) {
                const Words down = bytes_at_bits(nibbles << 2, 0x04000400 + 8 * pair * quant::each_byte);
                grid.take(of_pair(pair, quads[0], quads[1]), down, 2 * span + pair, 0, sink);
                sink.finish(2 * span + pair, odd_scale(fields, 3 * pair, 7));
            }
        }
    }

    Iq1Grid grid{};
};

template <class T, int Size>
struct Iq2Unpacker : UnpackerByPairs<T> {
    static constexpr int bias = iq2_bias;

    // `signs` are from iq2_signs, and the low byte of `scales` has the two groups' nibbles.
    template <class Sink>
    TANDEM_PORTABLE void unpack_span(int span, const uint8_t (&grid)[2][Size], const WideIndex<Size>& index,
                                     const Words& signs, const Words& scales, Sink& sink) const {
        const Words first = index.look_up(grid[0]), last = index.look_up(grid[1]);
#pragma GCC unroll 2
        for (int pair = 0; pair < 2; ++pair) {
            take_iq2_quads(tables, this->of_pair(pair, first, last), this->of_pair(pair, signs, signs >> 2),
                           2 * span + pair, 0, sink);
            sink.finish(2 * span + pair, odd_scale(scales, 4 * pair, 15));
        }
    }

    const Iq2ByteTables& tables = iq2_byte_tables();
    const ByteGrids& grids = byte_grids();
};

template <>
struct Unpacker<quant::IQ2_XS> : Iq2Unpacker<quant::IQ2_XS, 512> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        scales.scale = leading_scale(blocks, 0.125F);
        Words words[18];
        load_words_from(blocks, 2, words);
#pragma GCC unroll 1
        for (int span = 0; span < segment_spans; ++span) {
            const auto bytes = [&](uint32_t pattern) {
                return merge_bits(0xffff, pick_bytes(words[2 * span], pattern),
                                  pick_bytes(words[2 * span + 1], pattern));
            };
            const Words upper = bytes(0x03010301);
            unpack_span(span, grids.iq2_xs, WideIndex<512>::of(bytes(0x02000200), upper), iq2_signs<1, true>(upper),
                        words[16 + span / 4] >> (8 * (span % 4)), sink);
        }
    }
};

template <>
struct Unpacker<quant::IQ2_S> : Iq2Unpacker<quant::IQ2_S, 1024> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        scales.scale = leading_scale(blocks, 0.125F);
        Words words[20];
        load_words_from(blocks, 2, words);
#pragma GCC unroll 1
        for (int span = 0; span < segment_spans; ++span) {
            const Words upper = bytes_at_bits(words[16 + span / 4] >> (8 * (span % 4)), 0x06040200);
            unpack_span(span, grids.iq2_s, WideIndex<1024>::of(words[span], upper),
                        iq2_signs<0, false>(words[8 + span]), words[18 + span / 4] >> (8 * (span % 4)), sink);
        }
    }
};

// An entry is four weights, so a word of indices gives half a group.
template <class T, int Size>
struct Iq3Unpacker : UnpackerOf<T, GroupScale::Integer> {
    static constexpr int bias = iq3_bias;

    TANDEM_PORTABLE static void order_inputs(const uint8_t* from, int8_t* to) {
        transpose_inputs<4, 0x0c080400>(from, to);
    }

    // `signs` has a bit for each weight of the group. Each goes above the level in its weight's nibble.
    template <class Sink>
    TANDEM_PORTABLE void unpack_half(int g, int half, const Iq3ByteGrid<Size>& grid, const WideIndex<Size>& index,
                                     const Words& signs, Sink& sink) const {
        const Words own = bytes_at_bits(signs, 0x0c080400 + 16 * half * quant::each_byte);
        const Words pairs[2] = {index.look_up(grid.levels[0]) | mapped_bits<0x0100000002>(own),
                                index.look_up(grid.levels[1]) | mapped_bits<0x0400000008>(own)};
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) sink.take(g, 4 * half + j, look_up(grid.codes, pairs[j / 2] >> (4 * (j % 2))));
    }

    const ByteGrids& grids = byte_grids();
};

template <>
struct Unpacker<quant::IQ3_XXS> : Iq3Unpacker<quant::IQ3_XXS, 256> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        constexpr uint64_t seven_and_parity = 0x010204081020407f;
        scales.scale = leading_scale(blocks, 0.25F);
        Words words[24];
        load_words_from(blocks, 2, words);
#pragma GCC unroll 1
        for (int g = 0; g < groups; ++g) {
            const Words signs = mapped_bits<seven_and_parity>(bytes_at_bits(words[16 + g], 0x150e0700));
#pragma GCC unroll 2
            for (int half = 0; half < 2; ++half)
                unpack_half(g, half, grids.iq3_xxs, WideIndex<256>::of(words[2 * g + half], {}), signs, sink);
            sink.finish(g, odd_scale(words[16 + g], 28, 15));
        }
    }
};

template <>
struct Unpacker<quant::IQ3_S> : Iq3Unpacker<quant::IQ3_S, 512> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        scales.scale = leading_scale(blocks, 1);
        Words words[27];
        load_words_from(blocks, 2, words);
#pragma GCC unroll 1
        for (int g = 0; g < groups; ++g) {
            const Words ninth_bits = words[16 + g / 4] >> (8 * (g % 4));
#pragma GCC unroll 2
            for (int half = 0; half < 2; ++half) {
                const Words upper = bytes_at_bits(ninth_bits, 0x03020100 + 4 * half * quant::each_byte);
                unpack_half(g, half, grids.iq3_s, WideIndex<512>::of(words[2 * g + half], upper), words[18 + g], sink);
            }
            sink.finish(g, odd_scale(words[26], 4 * g, 15));
        }
    }
};

}  // namespace tandem::ops::cpu::avx512
