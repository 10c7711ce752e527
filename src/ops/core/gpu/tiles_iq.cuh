// The tiles of IQ2_XXS, IQ2_S and IQ3_XXS, whose grids are tables in shared memory. See tiles.cuh.
#pragma once

#include "ops/core/gpu/tiles.cuh"

namespace tandem::ops::gpu {

// Eight 2-bit levels as byte selectors.
TANDEM_DEVICE uint32_t pattern_as_nibbles(uint32_t spread) {
    spread = (spread | spread << 8) & 0x00ff00ff;
    spread = (spread | spread << 4) & 0x0f0f0f0f;
    return (spread | spread << 2) & 0x33333333;
}

// Makes the selectors of negative weights point to the second four bytes. The signs are bit `place` of each nibble.
TANDEM_DEVICE uint32_t with_sign_bits(uint32_t selectors, uint32_t signs, int place) {
    return selectors | ((place == 3 ? signs >> 1 : signs << (2 - place)) & 0x44444444);
}

// Replaces the top nibble of a word of signs by the parities of the others.
TANDEM_DEVICE uint32_t with_eighth_signs(uint32_t word) {
    uint32_t parity = word << 4;
    parity ^= parity << 16;
    parity ^= parity << 8;
    parity ^= parity << 4;
    return (word & 0x0fffffff) | (parity & 0xf0000000);
}

// Gathers the scales that the four lanes of a row pair hold in those top nibbles.
TANDEM_DEVICE void share_group_scales(uint4 sign_words, int2 (&group_scales)[groups_per_segment]) {
    const uint32_t top_bytes =
        pick_bytes(pick_bytes(sign_words.x, sign_words.y, 0x73), pick_bytes(sign_words.z, sign_words.w, 0x73), 0x5410);
    const uint32_t own_scales = (top_bytes >> 3 & 0x1e1e1e1e) | 0x01010101;
    uint32_t scales[4];
#pragma unroll
    for (int t = 0; t < 4; ++t) scales[t] = from_lane(own_scales, (lane_index() & ~3) + t);
#pragma unroll
    for (int group = 0; group < groups_per_segment; ++group)
        group_scales[group] = {byte_of(scales[2 * (group % 2)], group / 2),
                               byte_of(scales[2 * (group % 2) + 1], group / 2)};
}

// A lane has 16 octets; octet n is row n % 2 of group n / 2. First their grid indices. Then four words of signs, with
// sign i of octet n at bit 4i + n % 4 of word n / 4, so that a shift lines them up with byte selectors. The eighth sign
// follows from the others; its nibble holds the scale of the word's octet t. Last, the float scales.
template <>
struct Tile<quant::IQ2_XXS> {
    using T = quant::IQ2_XXS;
    static constexpr int scales_plane = 1024;
    struct Packed {
        uint4 indices_and_signs[2];
        uint32_t scales;
    };
    // The grid with a nibble for each level.
    struct Table {
        uint32_t selectors[256];

        TANDEM_DEVICE void fill(const TileSource&) {
#pragma unroll 1
            for (int i = int(threadIdx.x); i < 256; i += int(blockDim.x))
                selectors[i] = pattern_as_nibbles(quant::iq2_xxs_pattern(i));
            __syncthreads();
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int t = lane_index() % 4;
        uint32_t words[8] = {};
#pragma unroll
        for (int n = 0; n < 16; ++n) {
            const uint8_t* block = rows[n % 2];
            const uint32_t signs = T::signs(block, 4 * (n / 2) + t);
            words[n / 4] |= uint32_t(T::grid_index(block, 4 * (n / 2) + t)) << (8 * (n % 4));
#pragma unroll
            for (int i = 0; i < 7; ++i) words[4 + n / 4] |= (signs >> i & 1) << (4 * i + n % 4);
            if (n % 4 == t) words[4 + n / 4] |= uint32_t(T::group_scale(block, n / 2) / 2) << 28;
        }
        store_lane_planes(tile, words);
        if (t == 0) *vector_at<uint32_t>(tile, scales_plane, lane_index() / 4) = halves_of_rows(rows, 0);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices_and_signs);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeBlock<true, false> unpack(const Packed& packed, const Table& table) {
        constexpr uint32_t negated_levels = 0x01010100 - T::levels;
        const uint4 sign_words = packed.indices_and_signs[1];
        WholeBlock<true, false> block;
        share_group_scales(sign_words, block.group_scales);
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint32_t signs = with_eighth_signs(word_of(&sign_words, group / 2));
            uint32_t selectors[2];
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                const int place = 2 * (group % 2) + row;
                const uint32_t indices = word_of(packed.indices_and_signs, group / 2);
                selectors[row] = with_sign_bits(look_up_byte(table.selectors, indices, place), signs, place);
            }
            const auto codes = [&](uint32_t four) { return pick_bytes(T::levels, negated_levels, four); };
            block.codes[group] = {codes(selectors[0]), codes(selectors[1]), codes(selectors[0] >> 16),
                                  codes(selectors[1] >> 16)};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.125F, scale.y * 0.125F};
        return block;
    }
};

// A lane has 16 octets, as in IQ2_XXS: the low bytes of their grid indices, and their signs. Then the indices' high
// bits, the group scales (a nibble a group, shared by two lanes) and the float scales.
//
// Scales change every 16 weights, so they are multiplied into the codes. A level is 11 · high + low, with digits of at
// most 4, and those times a scale still fit a byte.
template <>
struct Tile<quant::IQ2_S> {
    using T = quant::IQ2_S;
    static constexpr int high_bits_plane = 1024, group_scales_plane = 1152, scales_plane = 1280;
    struct Packed {
        uint4 indices_and_signs[2];
        uint2 group_scales;
        uint32_t high_bits, scales;
    };
    struct Table {
        uint32_t selectors[1024];

        TANDEM_DEVICE void fill(const TileSource&) {
#pragma unroll 4
            for (int i = int(threadIdx.x); i < 1024; i += int(blockDim.x))
                selectors[i] = pattern_as_nibbles(quant::iq2_s_pattern(i));
            __syncthreads();
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        uint32_t high_bits = 0, group_scales = 0;
#pragma unroll 1
        for (int word = 0; word < 4; ++word) {
            uint32_t indices = 0, signs = 0;
#pragma unroll
            for (int place = 0; place < 4; ++place) {
                const int octet = 4 * (2 * word + place / 2) + t;
                const auto index = uint32_t(T::grid_index(rows[place % 2], octet));
                indices |= (index & 255) << (8 * place);
                high_bits |= index >> 8 << (8 * place + 2 * word);
#pragma unroll
                for (int i = 0; i < 8; ++i) signs |= (T::signs(rows[place % 2], octet) >> i & 1) << (4 * i + place);
            }
            lane_word(tile, word) = indices;
            lane_word(tile, 4 + word) = signs;
        }
#pragma unroll 1
        for (int i = 0; i < 8; ++i)
            group_scales |= uint32_t(T::group_scale(t % 2 == 0 ? rows[0] : rows[1], 2 * i + t / 2) / 2) << (4 * i);
        *vector_at<uint32_t>(tile, high_bits_plane, lane) = high_bits;
        *vector_at<uint32_t>(tile, group_scales_plane, lane) = group_scales;
        if (t == 0) *vector_at<uint32_t>(tile, scales_plane, lane / 4) = halves_of_rows(rows, 0);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices_and_signs);
        packed.high_bits = read<uint32_t>(tile, high_bits_plane, lane_index());
        packed.group_scales = read<uint2>(tile, group_scales_plane, lane_index() / 2);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    // The three digits times 2n + 1, as bytes. A negative byte carries into the next, and that carry is undone.
    template <int A, int B, int C>
    TANDEM_DEVICE static uint32_t scaled_digits(uint32_t n) {
        constexpr auto digits = uint32_t(A + 256 * B + 65536 * C);
        constexpr uint32_t carries = (A < 0) << 8 | (B < 0) << 16 | (C < 0) << 24;
        return n * (2 * digits) + (digits + carries);
    }
    TANDEM_DEVICE static WholeDigits unpack(const Packed& packed, const Table& table) {
        WholeDigits block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const int word = group / 2;
            const uint32_t indices = pick_bytes(word_of(packed.indices_and_signs, word), packed.high_bits >> (2 * word),
                                                group % 2 == 0 ? 0x5140 : 0x7362);
            uint2 high[2], low[2];
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                const uint32_t selectors =
                    with_sign_bits(table.selectors[indices >> (16 * row) & 1023],
                                   word_of(packed.indices_and_signs, 4 + word), 2 * (group % 2) + row);
                const uint32_t n = (row == 0 ? packed.group_scales.x : packed.group_scales.y) >> (4 * group) & 15;
                const auto codes = [&](uint32_t positive, uint32_t negative) {
                    return uint2{pick_bytes(positive, negative, selectors),
                                 pick_bytes(positive, negative, selectors >> 16)};
                };
                high[row] = codes(scaled_digits<1, 2, 4>(n), scaled_digits<-1, -2, -4>(n));
                low[row] = codes(scaled_digits<-3, 3, -1>(n), scaled_digits<3, -3, 1>(n));
            }
            block.high[group] = {high[0].x, high[1].x, high[0].y, high[1].y};
            block.low[group] = {low[0].x, low[1].x, low[0].y, low[1].y};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.125F, scale.y * 0.125F};
        return block;
    }
};

// For each group, a word with the grid indices of its four operand words. Then signs and scales as in IQ2_XXS, but with
// the signs of weights i and i + 4 in byte i. Last, the float scales.
template <>
struct Tile<quant::IQ3_XXS> {
    using T = quant::IQ3_XXS;
    static constexpr int scales_plane = 1536;
    struct Packed {
        uint4 indices_and_signs[3];
        uint32_t scales;
    };
    struct Table {
        uint32_t magnitudes[256];

        TANDEM_DEVICE void fill(const TileSource&) {
            constexpr uint64_t levels = T::Magnitudes::low;
            for (int i = int(threadIdx.x); i < 256; i += int(blockDim.x))
                magnitudes[i] = pick_bytes(uint32_t(levels), uint32_t(levels >> 32), quant::iq3_xxs_pattern(i));
            __syncthreads();
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int t = lane_index() % 4;
#pragma unroll 1
        for (int word = 0; word < 4; ++word) {
            uint32_t indices[2] = {}, signs = 0;
#pragma unroll
            for (int place = 0; place < 4; ++place) {
                const uint8_t* block = rows[place % 2];
                const int group = 2 * word + place / 2, octet = 4 * group + t;
                indices[place / 2] |=
                    uint32_t(T::grid_index(block, 2 * octet) | T::grid_index(block, 2 * octet + 1) << 16)
                    << (8 * (place % 2));
                const uint32_t seven = T::signs(block, octet) & 127;
                signs |= (quant::spread_fields<1>(seven) | quant::spread_fields<1>(seven >> 4) << 4) << place;
                if (place == t) signs |= uint32_t(T::group_scale(block, group) / 2) << 28;
            }
            lane_word(tile, 2 * word) = indices[0];
            lane_word(tile, 2 * word + 1) = indices[1];
            lane_word(tile, 8 + word) = signs;
        }
        if (t == 0) *vector_at<uint32_t>(tile, scales_plane, lane_index() / 4) = halves_of_rows(rows, 0);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices_and_signs);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeBlock<true, false> unpack(const Packed& packed, const Table& table) {
        const uint4 sign_words = packed.indices_and_signs[2];
        WholeBlock<true, false> block;
        share_group_scales(sign_words, block.group_scales);
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint32_t signs = with_eighth_signs(word_of(&sign_words, group / 2));
            // No magnitude is 0, so negating one carries nothing into the next.
            const auto codes = [&](int part) {
                const uint32_t negative = signs >> (2 * (group % 2) + part % 2 + 4 * (part / 2)) & quant::each_byte;
                const uint32_t magnitudes =
                    look_up_byte(table.magnitudes, word_of(packed.indices_and_signs, group), part);
                return (magnitudes ^ negative * 255) + negative;
            };
            block.codes[group] = {codes(0), codes(1), codes(2), codes(3)};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.25F, scale.y * 0.25F};
        return block;
    }
};

}  // namespace tandem::ops::gpu
