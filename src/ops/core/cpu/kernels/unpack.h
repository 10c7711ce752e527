// Unpacks one segment of 16 weight rows into vectors with a row in each lane. Products then need no sum across
// lanes, and decode and prefill share one unpacker for each type. The layouts are those of formats/quant/types.h.
//
// unpack(blocks, scales, sink) fills `scales` and hands over the segment in groups of weights that share a scale. For
// group g it calls sink.take(g, i, codes) with each word of four codes, in ascending i, and then sink.finish(g, scale).
// A code is the weight's plus the unpacker's bias. Only groups with integer scales may come out of order.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

constexpr int segment_words = segment_width / 4;
constexpr int segment_spans = segment_width / 32;

// How a group's scale is handed over. A Short scale comes from as_factor, and needs a group whose sum fits a short.
enum class GroupScale { Short, Integer, FloatBits };

// The scales of a whole segment. Only types with blocks of 256 have them.
struct SegmentScales {
    Floats scale, offset_scale;
    Words offsets[segment_spans];  // two shorts, one for each 16 weights
};

// Points to the same segment of 16 weight rows.
struct Blocks {
    const uint8_t* first;
    size_t stride;

    TANDEM_PORTABLE void load(int offset, Words* columns) const { load_columns(first + offset, stride, columns); }
};

// Expands the four fields of seven signs in an IQ group to a byte for each octet. `parities` are those of
// Iq2NibbleTables.
TANDEM_PORTABLE Words with_eighth_signs(const Words& signs_and_scale, const uint8_t* parities) {
    const Words fourteens = (signs_and_scale & 0x00003fff) | ((signs_and_scale << 2) & 0x3fff0000);
    const Words sevens = fourteens + (fourteens & 0x3f803f80);
    return sevens | look_up(parities, sevens ^ (sevens >> 4));
}

template <class T, GroupScale Scale>
struct UnpackerOf {
    using Type = T;
    static constexpr size_t segment_bytes = size_t(segment_width / T::weights) * T::bytes;
    static constexpr GroupScale group_scale = Scale;
    static constexpr int group_words = Scale == GroupScale::Short ? 4 : 8;
    static constexpr int groups = segment_words / group_words;
    static constexpr bool interleaved = false;
    static constexpr bool signed_codes = false;
    static constexpr int bias = 0;

    // Copies a segment of inputs into the order of the codes.
    TANDEM_PORTABLE static void order_inputs(const uint8_t* from, int8_t* to) { memcpy(to, from, segment_width); }
};

template <class T>
struct Unpacker;

template <>
struct Unpacker<quant::Q8_0> : UnpackerOf<quant::Q8_0, GroupScale::FloatBits> {
    static constexpr bool signed_codes = true;
    static constexpr int bias = native::signed_bias;
    static constexpr uint32_t bias_bits = 0x01010101U * bias;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& /*scales*/, Sink& sink) const {
        for (int g = 0; g < groups; ++g) {
            Words words[4];
#pragma GCC unroll 2
            for (int half = 0; half < 2; ++half) {
                blocks.load(g * Type::bytes + 2 + 16 * half, words);
#pragma GCC unroll 4
                for (int i = 0; i < 4; ++i) sink.take(g, 4 * half + i, words[i] ^ bias_bits);
            }
            blocks.load(g * Type::bytes, words);
            sink.finish(g, bits_as_words(halves_to_floats(words[0])));
        }
    }
};

struct InterleavedUnpacker : Unpacker<quant::Q8_0> {
    static constexpr bool interleaved = true;

    TANDEM_PORTABLE static Words codes_of(const InterleavedSegment& segment, int g, int i) {
        return load_words(segment.codes[g * group_words + i]) ^ bias_bits;
    }
    TANDEM_PORTABLE static Words scales_of(const InterleavedSegment& segment, int g) {
        return bits_as_words(load_halves(segment.scales[g]));
    }

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& /*scales*/, Sink& sink) const {
        const auto& segment = *reinterpret_cast<const InterleavedSegment*>(blocks.first);
        for (int g = 0; g < groups; ++g) {
#pragma GCC unroll 8
            for (int i = 0; i < group_words; ++i) sink.take(g, i, codes_of(segment, g, i));
            sink.finish(g, scales_of(segment, g));
        }
    }
};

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

// The file's groups of 32 are handed over in halves, whose sums are at most 16 · 15 · 127.
template <>
struct Unpacker<quant::Q4_K> : UnpackerOf<quant::Q4_K, GroupScale::Short> {
    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[4];
        blocks.load(0, words);
        scales.scale = halves_to_floats(words[0]);
        scales.offset_scale = halves_to_floats(words[0] >> 16);
        // Each byte is the scale or the offset of 32 weights.
        const Words factors[2] = {words[1] & 0x3f3f3f3f, (words[3] & 0x0f0f0f0f) | ((words[1] >> 2) & 0x30303030)};
        const Words offsets[2] = {words[2] & 0x3f3f3f3f,
                                  ((words[3] >> 4) & 0x0f0f0f0f) | ((words[2] >> 2) & 0x30303030)};
#pragma GCC unroll 8
        for (int span = 0; span < segment_spans; ++span)
            scales.offsets[span] = bytes_as_shorts(offsets[span / 4], span % 4, span % 4);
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

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
