// The tiles of IQ1_S and IQ1_M. See tiles.cuh.
//
// A lane has 16 octets; octet n is row n % 2 of group n / 2. The first plane has the low bytes of their grid indices. A
// code is 8 · level + 1, or - 1 where the block says "down", with a level of -1, 0 or 1.
#pragma once

#include "ops/core/gpu/tiles_iq.cuh"

namespace tandem::ops::gpu {

struct Iq1Table : SelectorTable<2048> {
    TANDEM_DEVICE void fill(const TileSource&) {
        fill_with([](int i) { return quant::iq1_pattern(i); });
    }
    // The octet at a place of a word of low bytes and one of high bytes, with the levels that `three` holds as bytes.
    TANDEM_DEVICE uint2 octet(uint32_t low, uint32_t high, int place, uint32_t three) const {
        const uint32_t four = selectors[index_pair(low, high, place / 2) >> (16 * (place % 2)) & 0xffff];
        return {pick_bytes(three, 0, four), pick_bytes(three, 0, four >> 16)};
    }
};

// Then a word with the next two bits of each index, and 16 bits with the last. Then for each row a nibble for each
// group, of its scale and direction, and last the float scales.
template <>
struct Tile<quant::IQ1_S> {
    using T = quant::IQ1_S;
    using Table = Iq1Table;
    static constexpr int middle_plane = 512, top_plane = 640, groups_plane = 704, scales_plane = 768;
    struct Packed {
        uint4 indices[1];
        uint2 groups;
        uint32_t middle_bits, top_bits, scales;
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        uint32_t middle_bits = 0, top_bits = 0, groups = 0;
#pragma unroll 1
        for (int word = 0; word < 4; ++word) {
            uint32_t indices = 0;
#pragma unroll
            for (int place = 0; place < 4; ++place) {
                const auto index = uint32_t(T::grid_index(rows[place % 2], 4 * (2 * word + place / 2) + t));
                indices |= (index & 255) << (8 * place);
                middle_bits |= (index >> 8 & 3) << (8 * place + 2 * word);
                top_bits |= index >> 10 << (4 * place + word);
            }
            lane_word(tile, word) = indices;
        }
        const uint8_t* row = t == 0 ? rows[0] : rows[1];
        for (int g = 0; g < 8; ++g)
            groups |= uint32_t(T::group_scale(row, g) / 2 + 8 * T::moves_down(row, g)) << (4 * g);
        *vector_at<uint32_t>(tile, middle_plane, lane) = middle_bits;
        *vector_at<uint16_t>(tile, top_plane, lane) = uint16_t(top_bits);
        if (t < 2) *vector_at<uint32_t>(tile, groups_plane, lane / 4 * 2 + t) = groups;
        if (t == 0) *vector_at<uint32_t>(tile, scales_plane, lane / 4) = halves_of_rows(rows, 0);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices);
        packed.middle_bits = read<uint32_t>(tile, middle_plane, lane_index());
        packed.top_bits = read<uint32_t>(tile, top_plane, lane_index() / 2);
        packed.groups = read<uint2>(tile, groups_plane, lane_index() / 4);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeBlock<true, false> unpack(const Packed& packed, const Table& table) {
        constexpr uint32_t up = 0x0901f9, down = 0x07fff7;
        const uint32_t own_top = packed.top_bits >> (16 * (lane_index() % 2));
        const uint32_t top = pick_bytes(own_top, own_top >> 4, 0x5140) << 2;  // a byte for each place
        WholeBlock<true, false> block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const int word = group / 2;
            const uint32_t high = (packed.middle_bits >> (2 * word) & 0x03030303) | (top >> word & 0x04040404);
            uint2 codes[2];
            int scales[2];
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                const uint32_t nibbles = (row == 0 ? packed.groups.x : packed.groups.y) >> (4 * (group % 2));
                const uint32_t levels = up + byte_of(nibbles >> 3 & quant::each_byte, word) * (down - up);
                codes[row] = table.octet(word_of(packed.indices, word), high, 2 * (group % 2) + row, levels);
                scales[row] = byte_of((nibbles << 1 & 0x0e0e0e0e) | quant::each_byte, word);
            }
            block.codes[group] = as_operand(codes[0], codes[1]);
            block.group_scales[group] = {scales[0], scales[1]};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.125F, scale.y * 0.125F};
        return block;
    }
};

// Then the file's nibble for each octet: those of words 0 and 1 share a word, as do the others. Then the last eight
// bytes of each row, as in the file.
//
// Scales change every 16 weights, so they are multiplied into the codes, as the digits level · scale and ±scale.
template <>
struct Tile<quant::IQ1_M> {
    using T = quant::IQ1_M;
    using Table = Iq1Table;
    static constexpr int nibbles_plane = 512, scales_plane = 768;
    struct Packed {
        uint4 indices[1], scales;
        uint2 nibbles;
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        uint32_t nibbles[2] = {};
#pragma unroll
        for (int word = 0; word < 4; ++word) {
            uint32_t indices = 0;
#pragma unroll
            for (int place = 0; place < 4; ++place) {
                const int octet = 4 * (2 * word + place / 2) + t;
                indices |= uint32_t(rows[place % 2][octet]) << (8 * place);
                nibbles[word / 2] |= uint32_t(quant::nibble_at(rows[place % 2] + 32, octet))
                                     << (8 * place + 4 * (word % 2));
            }
            lane_word(tile, word) = indices;
        }
        *vector_at<uint2>(tile, nibbles_plane, lane) = {nibbles[0], nibbles[1]};
        *vector_at<uint32_t>(tile, scales_plane, lane) = quant::word_at((t < 2 ? rows[0] : rows[1]) + 48 + 4 * (t % 2));
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices);
        packed.nibbles = read<uint2>(tile, nibbles_plane, lane_index());
        packed.scales = read<uint4>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeDigits<8> unpack(const Packed& packed, const Table& table) {
        const int own_half = 3 * (lane_index() % 4 / 2);
        WholeDigits<8> block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const int word = group / 2;
            const uint32_t nibbles = (word < 2 ? packed.nibbles.x : packed.nibbles.y) >> (4 * (word % 2));
            uint2 high[2], low[2];
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                const int place = 2 * (group % 2) + row;
                const uint32_t fields = word_of(&packed.scales, 2 * row + word / 2) >> own_half;
                const uint32_t n = fields >> (16 * (word % 2) + 6 * (group % 2)) & 7;
                // The bytes are -scale, 0 and scale, where the scale is 2n + 1.
                const uint32_t levels = n * 0x01fffe + 0x0100ff;
                high[row] = table.octet(word_of(packed.indices, word), nibbles & 0x07070707, place, levels);
                const uint32_t moved = pick_bytes(levels, 0, byte_of(~nibbles >> 3 & quant::each_byte, place) * 0x2222);
                low[row] = {moved, moved};
            }
            block.high[group] = as_operand(high[0], high[1]);
            block.low[group] = as_operand(low[0], low[1]);
        }
        const auto half_of = [](uint32_t x, uint32_t y) {
            return (x >> 12 & 0xf) | (x >> 24 & 0xf0) | (y >> 4 & 0xf00) | (y >> 16 & 0xf000);
        };
        const uint4 tail = packed.scales;
        const float2 scale = unpack_halves(half_of(tail.x, tail.y) | half_of(tail.z, tail.w) << 16);
        block.scale = {scale.x * 0.125F, scale.y * 0.125F};
        return block;
    }
};

}  // namespace tandem::ops::gpu
