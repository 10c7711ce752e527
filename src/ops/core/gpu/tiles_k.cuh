// The tiles of the K types. See tiles.cuh.
#pragma once

#include "ops/core/gpu/tiles.cuh"

namespace tandem::ops::gpu {

// A word of codes for each group, its four operand words two bits apart. Then group scales (a nibble a group, shared
// by two lanes), offsets (a nibble for each row) and the float scales.
template <>
struct Tile<quant::Q2_K> {
    using T = quant::Q2_K;
    using Table = NoTable;
    static constexpr bool spreads_one_row = true;
    static constexpr int group_scales_plane = 1024, offsets_plane = 1152, scales_plane = 1280;
    struct Packed {
        uint4 codes[2];
        uint2 group_scales, scales;
        uint32_t offsets;
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        uint32_t words[8] = {}, group_scales = 0, offsets = 0;
#pragma unroll
        for (int i = 0; i < 32; ++i) words[i / 4] |= operand_word<T>(rows, i / 4, i % 4) << (2 * (i % 4));
        store_lane_planes(tile, words);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            group_scales |= uint32_t(T::group_scale(t % 2 == 0 ? rows[0] : rows[1], 2 * i + t / 2)) << (4 * i);
            offsets |= uint32_t(T::group_offset(rows[i % 2], 4 * t + i / 2)) << (4 * i);
        }
        *vector_at<uint32_t>(tile, group_scales_plane, lane) = group_scales;
        *vector_at<uint32_t>(tile, offsets_plane, lane) = offsets;
        if (t == 0)
            *vector_at<uint2>(tile, scales_plane, lane / 4) = {halves_of_rows(rows, 80), halves_of_rows(rows, 82)};
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
        packed.group_scales = read<uint2>(tile, group_scales_plane, lane_index() / 2);
        packed.offsets = read<uint32_t>(tile, offsets_plane, lane_index());
        packed.scales = read<uint2>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeBlock<false, true> unpack(const Packed& packed, const Table&) {
        WholeBlock<false, true> block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            // A code times its group's scale is at most 45, so the four bytes multiply at once.
            const uint32_t word = word_of(packed.codes, group), two_bits = 0x03030303;
            const auto scale = [&](uint32_t nibbles) {
                return uint32_t(byte_of(nibbles >> (4 * (group % 2)) & 0x0f0f0f0f, group / 2));
            };
            const uint32_t first = scale(packed.group_scales.x), second = scale(packed.group_scales.y);
            block.codes[group] = {(word & two_bits) * first, (word >> 2 & two_bits) * second,
                                  (word >> 4 & two_bits) * first, (word >> 6 & two_bits) * second};
        }
        block.offsets = {packed.offsets & 0x0f0f0f0f, packed.offsets >> 4 & 0x0f0f0f0f};
        block.scale = unpack_halves(packed.scales.x);
        block.offset_scale = unpack_halves(packed.scales.y);
        return block;
    }
    TANDEM_DEVICE static OwnHalves unpack_own(const Packed& packed, const Table&) {
        constexpr uint32_t first = 0x03030303, second = first << 2, nibbles = 0x0f0f0f0f;
        OwnHalves block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint32_t word = word_of(packed.codes, group);
            block.codes[group] = {word & first, word & second, word >> 4 & first, word >> 4 & second};
        }
        const uint32_t scales =
            pick_bytes(packed.group_scales.x, packed.group_scales.y, lane_index() % 2 == 0 ? 0x5410 : 0x7632);
        block.group_scales = {scales & nibbles, scales >> 4 & nibbles};
        block.offsets = {packed.offsets & nibbles, packed.offsets >> 4 & nibbles};
        block.scale = unpack_halves(packed.scales.x);
        block.offset_scale = unpack_halves(packed.scales.y);
        return block;
    }
};

// A lane has 16 octets; octet n is row n % 2 of group n / 2. Each is a word with a nibble for each 3-bit code, and four
// octets share three words, the last in the nibbles' top bits. Then the 6-bit scales of a lane's octets, which two
// lanes share: three words of bytes, and the last four scales in those bytes' top bits. Last, the float scales.
//
// Scales change every 16 weights, so they are multiplied into the codes. The product is from -124 to 128, so the codes
// hold its negative, and the float scale is negated too.
template <>
struct Tile<quant::Q3_K> {
    using T = quant::Q3_K;
    static constexpr int group_scales_plane = 1536, scales_plane = 1728;
    struct Packed {
        uint4 codes[3];
        uint32_t group_scales[3], scales;
    };
    // For each stored scale, the eight codes.
    struct Table {
        uint2 codes[64];

        TANDEM_DEVICE void fill(const TileSource&) {
#pragma unroll 1
            for (int i = int(threadIdx.x); i < 8 * 64; i += int(blockDim.x))
                reinterpret_cast<int8_t*>(codes)[i] = int8_t((4 - i % 8) * (i / 8 - 32));
            __syncthreads();
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        // An index that varies would put the pair into scratch memory.
        const auto row_of = [&](int n) { return rows[0] + n % 2 * (rows[1] - rows[0]); };
        const auto octet = [&](int n) {
            const int q = 8 * (n / 2) + 2 * t;
            return as_nibbles(T::indices(row_of(n), q)) | as_nibbles(T::indices(row_of(n), q + 1)) << 16;
        };
#pragma unroll 1
        for (int word = 0; word < 12; ++word) {
            const int first = word / 3 * 4;
            lane_word(tile, word) = octet(first + word % 3) | (octet(first + 3) >> (word % 3) & 0x11111111) << 3;
        }
        const auto four_scales = [&](int word) {
            uint32_t bytes = 0;
            for (int i = 0, n = 4 * word; i < 4; ++i, ++n)
                bytes |= uint32_t(T::group_scale(row_of(n), n / 2 * 2 + t / 2) + 32) << (8 * i);
            return bytes;
        };
#pragma unroll 1
        for (int word = 0; word < 3 && t % 2 == 0; ++word)
            *vector_at<uint32_t>(tile, group_scales_plane, 16 * word + lane / 2) =
                four_scales(word) | (four_scales(3) >> (2 * word) & 0x03030303) << 6;
        if (t == 0) *vector_at<uint32_t>(tile, scales_plane, lane / 4) = halves_of_rows(rows, 108);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
#pragma unroll
        for (int word = 0; word < 3; ++word)
            packed.group_scales[word] = read<uint32_t>(tile, group_scales_plane, 16 * word + lane_index() / 2);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeBlock<false, false> unpack(const Packed& packed, const Table& table) {
        const uint32_t(&stored)[3] = packed.group_scales;
        const uint32_t scales[4] = {
            stored[0] & 0x3f3f3f3f, stored[1] & 0x3f3f3f3f, stored[2] & 0x3f3f3f3f,
            (stored[0] >> 6 & 0x03030303) | (stored[1] >> 4 & 0x0c0c0c0c) | (stored[2] >> 2 & 0x30303030)};
        const auto codes = [&](int n) {
            const uint32_t selectors = three_bit_selectors(packed.codes, n);
            const uint2 levels = table.codes[byte_of(scales[n / 4], n % 4)];
            return uint2{pick_bytes(levels.x, levels.y, selectors), pick_bytes(levels.x, levels.y, selectors >> 16)};
        };
        WholeBlock<false, false> block;
#pragma unroll
        for (int group = 0; group < 8; ++group) block.codes[group] = as_operand(codes(2 * group), codes(2 * group + 1));
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {-scale.x, -scale.y};
        return block;
    }
};

// Q4_K and Q5_K. Two words of codes for each group, a nibble for each row. Q5_K then has a word of fifth bits for each
// two groups, its eight operand words one bit apart. Then each row's first 16 bytes, as in the file.
template <class T>
struct SixBitScaleTile {
    using Table = NoTable;
    static constexpr int code_planes = T::type == gguf::TensorType::Q5_K ? 5 : 4;
    static constexpr int headers_plane = 512 * code_planes;
    struct Packed {
        uint4 codes[code_planes], headers[2];
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        uint32_t words[4 * code_planes] = {};
#pragma unroll
        for (int i = 0; i < 32; ++i) {
            const uint32_t codes = operand_word<T>(rows, i / 4, i % 4);
            words[i / 2] |= (codes & 0x0f0f0f0f) << (4 * (i % 2));
            if constexpr (code_planes == 5) words[16 + i / 8] |= (codes >> 4 & quant::each_byte) << (i % 8);
        }
        store_lane_planes(tile, words);
#pragma unroll
        for (int row = 0; row < 2; ++row)
            *vector_at<uint32_t>(tile, headers_plane, row * warp_size + lane_index()) =
                read_unaligned<uint32_t>(rows[row] + 4 * (lane_index() % 4));
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
#pragma unroll
        for (int row = 0; row < 2; ++row)
            packed.headers[row] = read<uint4>(tile, headers_plane, 8 * row + lane_index() / 4);
        return packed;
    }
    // Eight 6-bit numbers as bytes: four whole in `first`, and four split between its top bits and `nibbles`.
    TANDEM_DEVICE static uint2 six_bit_numbers(uint32_t first, uint32_t nibbles) {
        return {first & 0x3f3f3f3f, (nibbles & 0x0f0f0f0f) | (first >> 2 & 0x30303030)};
    }
    TANDEM_DEVICE static WholeBlock<true, true> unpack(const Packed& packed, const Table&) {
        WholeBlock<true, true> block;
        uint2 scales[2];
        uint32_t offsets[2];
        float2 floats[2];
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            const uint4 header = packed.headers[row];
            const uint2 all_offsets = six_bit_numbers(header.z, header.w >> 4);
            scales[row] = six_bit_numbers(header.y, header.w);
            offsets[row] = pick_bytes(all_offsets.x, all_offsets.y, 0x1100 + 0x2222 * (lane_index() % 4));
            floats[row] = unpack_halves(header.x);
        }
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const auto codes = [&](int i) {
                const uint32_t nibbles = word_of(packed.codes, i / 2) >> (4 * (i % 2)) & 0x0f0f0f0f;
                if constexpr (code_planes == 5) {
                    const uint32_t fifth = word_of(packed.codes, 16 + i / 8);
                    return nibbles | ((i % 8 < 4 ? fifth << (4 - i % 8) : fifth >> (i % 8 - 4)) & 0x10101010);
                } else {
                    return nibbles;
                }
            };
            block.codes[group] = {codes(4 * group), codes(4 * group + 1), codes(4 * group + 2), codes(4 * group + 3)};
            block.group_scales[group] = {byte_of(group < 4 ? scales[0].x : scales[0].y, group % 4),
                                         byte_of(group < 4 ? scales[1].x : scales[1].y, group % 4)};
        }
        block.offsets = {offsets[0], offsets[1]};
        block.scale = {floats[0].x, floats[1].x};
        block.offset_scale = {floats[0].y, floats[1].y};
        return block;
    }
};

template <>
struct Tile<quant::Q4_K> : SixBitScaleTile<quant::Q4_K> {};
template <>
struct Tile<quant::Q5_K> : SixBitScaleTile<quant::Q5_K> {};

// Three words for each group. A byte's top six bits are a code of the first half's rows or of the second half's first
// row, and its low two are a third of a code of the last. Then the group scales as scale words, and the float scales.
template <>
struct Tile<quant::Q6_K> {
    using T = quant::Q6_K;
    using Table = NoTable;
    static constexpr bool in_halves = true;
    static constexpr int group_scales_plane = 3072, scales_plane = 3328;
    struct Packed {
        uint4 codes[6], group_scales[2];
        uint32_t scales;
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
#pragma unroll 1
        for (int group = 0; group < 8; ++group) {
            const auto stored = [&](int n) {
                return T::indices(rows[n % 2], 8 * group + n / 2 * 4 + lane_index() % 4);
            };
#pragma unroll
            for (int n = 0; n < 3; ++n)
                lane_word(tile, 3 * group + n) = stored(n) << 2 | (stored(3) >> (2 * n) & 0x03030303);
        }
        pack_scale_words(rows, tile + group_scales_plane, T::group_scales_at, 2);
        if (lane_index() % 4 == 0)
            *vector_at<uint32_t>(tile, scales_plane, lane_index() / 4) = halves_of_rows(rows, T::scale_at);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
        load_scale_words(tile, group_scales_plane, packed.group_scales);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    // Codes stay where they lie, as four times their value, and the scale is divided by four. Both are exact.
    TANDEM_DEVICE static WholeHalves unpack(const Packed& packed, const Table&) {
        const auto centred = [](uint32_t stored) { return (stored & 0xfcfcfcfc) ^ 0x80808080; };
        WholeHalves block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const auto word = [&](int n) { return word_of(packed.codes, 3 * group + n); };
            const uint32_t last =
                (word(0) << 2 & 0x0c0c0c0c) | (word(1) << 4 & 0x30303030) | (word(2) << 6 & 0xc0c0c0c0);
            block.codes[2 * group] = {centred(word(0)), centred(word(1))};
            block.codes[2 * group + 1] = {centred(word(2)), centred(last)};
            const uint32_t scales = word_of(packed.group_scales, group);
            block.group_scales[2 * group] = {int8_t(scales), int8_t(scales >> 16)};
            block.group_scales[2 * group + 1] = {int8_t(scales >> 8), int8_t(scales >> 24)};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.25F, scale.y * 0.25F};
        return block;
    }
};

}  // namespace tandem::ops::gpu
