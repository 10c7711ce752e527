// Turns one segment of 16 weight rows into vectors with a row in each lane. Products then need no sum across lanes,
// and decode and prefill share one unpacker for each type. The layouts are those of quant/types.h.
//
// unpack(blocks, scales, sink) fills `scales` and calls sink(g, group) for the eight groups of 32 weights in order.
#pragma once

#include "backend/cpu/kernels/lanes.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {

constexpr int group_width = 32;
constexpr int segment_groups = segment_width / group_width;
constexpr int group_words = group_width / 4;

struct Group {
    Words codes[group_words];  // each plus the unpacker's bias
    Words scale;               // as GroupScale says
};

enum class GroupScale { InCodes, Integer, FloatBits };

// Only for types with blocks of 256.
struct SegmentScales {
    Floats scale, offset_scale;
    Words offsets[segment_groups];  // two shorts, one for each 16 weights
};

// The same segment of 16 rows.
struct Blocks {
    const uint8_t* first;
    size_t stride;

    TANDEM_PORTABLE void load(int offset, Words* columns) const { load_columns(first + offset, stride, columns); }
};

template <class T>
struct UnpackerOf {
    using Type = T;
    static constexpr size_t segment_bytes = size_t(segment_width / T::weights) * T::bytes;
    static constexpr bool interleaved = false;
    static constexpr bool signed_codes = false;
    static constexpr int bias = 0;
    // Whether word i of a group holds weights i, i + 8, i + 16 and i + 24, and not 4i to 4i + 3.
    static constexpr bool across_octets = false;
};

template <class T>
struct Unpacker;

template <>
struct Unpacker<quant::Q8_0> : UnpackerOf<quant::Q8_0> {
    static constexpr GroupScale group_scale = GroupScale::FloatBits;
    static constexpr bool signed_codes = true;
    static constexpr int bias = native::signed_bias;
    static constexpr uint32_t bias_bits = 0x01010101U * bias;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& /*scales*/, Sink& sink) const {
        for (int g = 0; g < segment_groups; ++g) {
            Group group;
            Words head[4];
            blocks.load(g * Type::bytes, head);
            blocks.load(g * Type::bytes + 2, group.codes);
            blocks.load(g * Type::bytes + 18, group.codes + 4);
            for (Words& codes : group.codes) codes = codes ^ bias_bits;
            group.scale = bits_as_words(halves_to_floats(head[0]));
            sink(g, group);
        }
    }
};

struct InterleavedUnpacker : Unpacker<quant::Q8_0> {
    static constexpr bool interleaved = true;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& /*scales*/, Sink& sink) const {
        const auto& segment = *reinterpret_cast<const InterleavedSegment*>(blocks.first);
        for (int g = 0; g < segment_groups; ++g) {
            Group group;
#pragma GCC unroll 8
            for (int i = 0; i < group_words; ++i)
                group.codes[i] = load_words(segment.codes[g * group_words + i]) ^ bias_bits;
            group.scale = bits_as_words(load_halves(segment.scales[g]));
            sink(g, group);
        }
    }
};

// A code times its group's scale is at most 45, so the product is the byte that is multiplied.
template <>
struct Unpacker<quant::Q2_K> : UnpackerOf<quant::Q2_K> {
    static constexpr GroupScale group_scale = GroupScale::InCodes;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words nibbles[4], tail[4];
        blocks.load(0, nibbles);
        blocks.load(Type::bytes - 16, tail);
        scales.scale = halves_to_floats(tail[3]);
        scales.offset_scale = halves_to_floats(tail[3] >> 16);
        for (int half = 0; half < 2; ++half) {
            Words packed[group_words];
            blocks.load(16 + 32 * half, packed);
            blocks.load(32 + 32 * half, packed + 4);
#pragma GCC unroll 4
            for (int field = 0; field < 4; ++field) {
                const int g = 4 * half + field;
                const Words pair = nibbles[g / 2] >> (16 * (field % 2));
                const Words factors[2] = {bytes_as_shorts<0, 0>(pair & 0x0f0f), bytes_as_shorts<1, 1>(pair & 0x0f0f)};
                scales.offsets[g] = bytes_as_shorts<0, 1>((pair >> 4) & 0x0f0f);
                Group group{};
#pragma GCC unroll 8
                for (int i = 0; i < group_words; ++i)
                    group.codes[i] = multiply_shorts((packed[i] >> (2 * field)) & 0x03030303, factors[i / 4]);
                sink(g, group);
            }
        }
    }
};

template <>
struct Unpacker<quant::Q4_K> : UnpackerOf<quant::Q4_K> {
    static constexpr GroupScale group_scale = GroupScale::Integer;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words head[4];
        blocks.load(0, head);
        scales.scale = halves_to_floats(head[0]);
        scales.offset_scale = halves_to_floats(head[0] >> 16);
        // One byte for each group.
        const Words factors[2] = {head[1] & 0x3f3f3f3f, (head[3] & 0x0f0f0f0f) | ((head[1] >> 2) & 0x30303030)};
        const Words offsets[2] = {head[2] & 0x3f3f3f3f, ((head[3] >> 4) & 0x0f0f0f0f) | ((head[2] >> 2) & 0x30303030)};
        for (int pair = 0; pair < segment_groups / 2; ++pair) {
            Words packed[group_words];
            blocks.load(16 + 32 * pair, packed);
            blocks.load(32 + 32 * pair, packed + 4);
#pragma GCC unroll 2
            for (int field = 0; field < 2; ++field) {
                const int g = 2 * pair + field;
                scales.offsets[g] = bytes_as_shorts<0, 0>(offsets[g / 4] >> (8 * (g % 4)));
                Group group;
#pragma GCC unroll 8
                for (int i = 0; i < group_words; ++i) group.codes[i] = (packed[i] >> (4 * field)) & 0x0f0f0f0f;
                group.scale = (factors[g / 4] >> (8 * (g % 4))) & 255;
                sink(g, group);
            }
        }
    }
};

// A byte of a lane stands for one octet throughout, so 64 octets are looked up at once, without a gather. The grid
// gives an octet's levels as two bytes. Merged with its signs, each nibble then names one weight's code.
template <>
struct Unpacker<quant::IQ2_XXS> : UnpackerOf<quant::IQ2_XXS> {
    static constexpr GroupScale group_scale = GroupScale::Integer;
    static constexpr int bias = iq2_bias;
    static constexpr bool across_octets = true;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[4];
        blocks.load(0, words);
        scales.scale = halves_to_floats(words[0]) * all_floats(0.125F);
        for (int g = 0; g < segment_groups; g += 2) {
            blocks.load(2 + 8 * g, words);
            sink(g, group_of(words[0], words[1]));
            sink(g + 1, group_of(words[2], words[3]));
        }
    }

private:
    [[nodiscard]] TANDEM_PORTABLE Group group_of(const Words& indices, const Words& signs_and_scale) const {
        const Words fourteens = merge_bits(0x0000ffff, signs_and_scale, signs_and_scale << 2);
        const Words signs = look_up<128>(tables_.signs, merge_bits(0x00ff00ff, fourteens, fourteens << 1));
        const Words levels[2] = {look_up<256>(tables_.first_levels, indices),
                                 look_up<256>(tables_.last_levels, indices)};
        Group group;
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const Words nibbles = merge_bits(i % 2 == 0 ? 0x33333333 : 0xcccccccc, levels[i / 2], signs);
            const int weight = 4 * (i / 2) + i % 2;
            group.codes[weight] = look_up<16>(tables_.codes[i], nibbles);
            group.codes[weight + 2] = look_up<16>(tables_.codes[i], nibbles >> 4);
        }
        group.scale = (signs_and_scale >> 27) | all_words(1);
        return group;
    }

    const Iq2Tables& tables_ = iq2_tables();
};

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET
