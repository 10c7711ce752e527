// The unpackers of the K types, other than Q6_K. See unpack.h.
#pragma once

#include "ops/core/cpu/kernels/unpack.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

// Every other 2-bit field is masked where it lies, as four times its code, which saves its shift. The other fields'
// group scales are multiplied by four to match, and the block's scale is divided by four. Both are exact.
template <>
struct Unpacker<quant::Q2_K> : UnpackerOf<quant::Q2_K, GroupScale::Short> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[4], factors[4];
        blocks.load(Type::bytes - 16, words);
        scales.scale = halves_to_floats(words[3]) * all_floats(0.25F);
        scales.offset_scale = halves_to_floats(words[3] >> 16);
        blocks.load(0, words);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            factors[i] = multiply_shorts(words[i] & 0x0f0f0f0f, all_words(0x00010004));
            const Words offsets = (words[i] >> 4) & 0x0f0f0f0f;
            scales.offsets[2 * i] = bytes_as_shorts(offsets, 0, 1);
            scales.offsets[2 * i + 1] = bytes_as_shorts(offsets, 2, 3);
        }
        for (int half = 0; half < 2; ++half) {
#pragma GCC unroll 2
            for (int side = 0; side < 2; ++side) {
                blocks.load(16 + 32 * half + 16 * side, words);
#pragma GCC unroll 4
                for (int field = 0; field < 4; ++field) {
                    const int g = 8 * half + 2 * field + side;
#pragma GCC unroll 4
                    for (int i = 0; i < group_words; ++i)
                        sink.take(g, i, (words[i] >> (field / 2 * 4)) & (field % 2 == 0 ? 0x03030303 : 0x0c0c0c0c));
                    sink.finish(g, as_factor(factors[2 * half + field / 2], field % 2 * 2 + side));
                }
            }
        }
    }
};

// Moves bit `from` of each byte to bit `to`, and clears the others.
TANDEM_PORTABLE Words moved_bit(const Words& bytes, int from, int to) {
    return (from < to ? bytes << (to - from) : bytes >> (from - to)) & (quant::each_byte << to);
}

template <>
struct Unpacker<quant::Q3_K> : UnpackerOf<quant::Q3_K, GroupScale::Integer, 4> {
    static constexpr int bias = 4;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[4], third_bits[4], stored[4];
        blocks.load(Type::bytes - 16, words);
        scales.scale = halves_to_floats(words[3] >> 16);
        const auto word = [&](int i) { return (words[i] >> 16) | (words[i + 1] << 16); };
        // Each byte is the scale of 16 weights, plus 32.
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i)
            stored[i] = ((word(i % 2) >> (4 * (i / 2))) & 0x0f0f0f0f) | (((word(2) >> (2 * i)) & 0x03030303) << 4);
#pragma GCC unroll 1
        for (int side = 0; side < 2; ++side) {
            blocks.load(16 * side, third_bits);
#pragma GCC unroll 2
            for (int half = 0; half < 2; ++half) {
                blocks.load(32 + 32 * half + 16 * side, words);
#pragma GCC unroll 4
                for (int field = 0; field < 4; ++field) {
                    const int span = 4 * half + field, g = 2 * span + side;
#pragma GCC unroll 4
                    for (int i = 0; i < group_words; ++i)
                        sink.take(g, i, ((words[i] >> (2 * field)) & 0x03030303) | moved_bit(third_bits[i], span, 2));
                    sink.finish(g,
                                ((stored[span / 2] >> (16 * (span % 2) + 8 * side)) & 63) + all_words(uint32_t(-32)));
                }
            }
        }
    }
};

// Reads the first 16 bytes of Q4_K or Q5_K. Each byte of `factors` is the scale of 32 weights.
TANDEM_PORTABLE void unpack_six_bit_scales(Blocks blocks, SegmentScales& scales, Words (&factors)[2]) {
    Words words[4];
    blocks.load(0, words);
    scales.scale = halves_to_floats(words[0]);
    scales.offset_scale = halves_to_floats(words[0] >> 16);
    factors[0] = words[1] & 0x3f3f3f3f;
    factors[1] = (words[3] & 0x0f0f0f0f) | ((words[1] >> 2) & 0x30303030);
    const Words offsets[2] = {words[2] & 0x3f3f3f3f, ((words[3] >> 4) & 0x0f0f0f0f) | ((words[2] >> 2) & 0x30303030)};
#pragma GCC unroll 8
    for (int span = 0; span < segment_spans; ++span)
        scales.offsets[span] = bytes_as_shorts(offsets[span / 4], span % 4, span % 4);
}

// The file's groups of 32 are handed over in halves, whose sums are at most 16 · 15 · 127.
template <>
struct Unpacker<quant::Q4_K> : UnpackerOf<quant::Q4_K, GroupScale::Short> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[4], factors[2];
        unpack_six_bit_scales(blocks, scales, factors);
        for (int pair = 0; pair < segment_spans / 2; ++pair) {
            const Words pair_factors = factors[pair / 2] >> (16 * (pair % 2));
#pragma GCC unroll 2
            for (int side = 0; side < 2; ++side) {
                blocks.load(16 + 32 * pair + 16 * side, words);
#pragma GCC unroll 2
                for (int field = 0; field < 2; ++field) {
                    const int g = 4 * pair + 2 * field + side;
#pragma GCC unroll 4
                    for (int i = 0; i < group_words; ++i) sink.take(g, i, (words[i] >> (4 * field)) & 0x0f0f0f0f);
                    sink.finish(g, as_factor(pair_factors, field));
                }
            }
        }
    }
};

template <>
struct Unpacker<quant::Q5_K> : UnpackerOf<quant::Q5_K, GroupScale::Integer> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[8], fifth_bits[8], factors[2];
        unpack_six_bit_scales(blocks, scales, factors);
        blocks.load(16, fifth_bits);
        blocks.load(32, fifth_bits + 4);
#pragma GCC unroll 1
        for (int pair = 0; pair < segment_spans / 2; ++pair) {
            blocks.load(48 + 32 * pair, words);
            blocks.load(64 + 32 * pair, words + 4);
#pragma GCC unroll 2
            for (int field = 0; field < 2; ++field) {
#pragma GCC unroll 8
                for (int i = 0; i < group_words; ++i)
                    sink.take(2 * pair + field, i,
                              ((words[i] >> (4 * field)) & 0x0f0f0f0f) | moved_bit(fifth_bits[i], field, 4));
                sink.finish(2 * pair + field, (factors[pair / 2] >> (16 * (pair % 2) + 8 * field)) & 63);
            }
#pragma GCC unroll 8
            for (Words& bits : fifth_bits) bits = bits >> 2;
        }
    }
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
