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

// Expands the four fields of seven signs in an IQ group to a byte for each octet. W is Words or a part of one.
template <class W>
TANDEM_PORTABLE W sign_fields(const W& signs_and_scale) {
    const W fourteens = (signs_and_scale & 0x00003fff) | ((signs_and_scale << 2) & 0x3fff0000);
    return fourteens + (fourteens & 0x3f803f80);
}

// Sets the top bit of each byte to the parity of its seven signs, which is the eighth sign.
template <class W>
TANDEM_PORTABLE W with_eighth_signs(const W& sevens) {
    static constexpr uint8_t parities[16] = {0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0};
    using native::look_up;
    return sevens | look_up(parities, sevens ^ (sevens >> 4));
}

// The types with a grid, other than IQ2_XXS.
using OtherGridTypes =
    quant::TypeList<quant::IQ1_S, quant::IQ1_M, quant::IQ2_XS, quant::IQ2_S, quant::IQ3_XXS, quant::IQ3_S>;

template <class T, GroupScale Scale, int GroupWords = Scale == GroupScale::Short ? 4 : 8>
struct UnpackerOf {
    using Type = T;
    static constexpr size_t segment_bytes = size_t(segment_width / T::weights) * T::bytes;
    static constexpr GroupScale group_scale = Scale;
    static constexpr int group_words = GroupWords;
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

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
