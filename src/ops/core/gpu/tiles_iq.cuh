// The tiles of the IQ2 and IQ3 types, whose grids are tables in shared memory. See tiles.cuh.
#pragma once

#include "ops/core/gpu/tiles.cuh"

namespace tandem::ops::gpu {

// Eight 2-bit levels as byte selectors.
TANDEM_DEVICE uint32_t pattern_as_nibbles(uint32_t spread) {
    spread = (spread | spread << 8) & 0x00ff00ff;
    spread = (spread | spread << 4) & 0x0f0f0f0f;
    return (spread | spread << 2) & 0x33333333;
}

// A grid of 2-bit levels, with a nibble for each.
template <int Size>
struct SelectorTable {
    uint32_t selectors[Size];

    template <class Pattern>
    TANDEM_DEVICE void fill_with(Pattern pattern_of) {
#pragma unroll 4
        for (int i = int(threadIdx.x); i < Size; i += int(blockDim.x)) selectors[i] = pattern_as_nibbles(pattern_of(i));
        __syncthreads();
    }
};

// The grid indices of places 2 · pair and 2 · pair + 1, as halves of a word, from their low and their high bytes.
TANDEM_DEVICE uint32_t index_pair(uint32_t low, uint32_t high, int pair) {
    return pick_bytes(low, high, pair == 0 ? 0x5140 : 0x7362);
}

// No magnitude is 0, so negating one carries nothing into the next.
TANDEM_DEVICE uint32_t negated_where(uint32_t magnitudes, uint32_t low_bits) {
    const uint32_t negative = low_bits & quant::each_byte;
    return (magnitudes ^ negative * 255) + negative;
}

// Makes the selectors of negative weights point to the second four bytes. The signs are bit `place` of each nibble.
TANDEM_DEVICE uint32_t with_sign_bits(uint32_t selectors, uint32_t signs, int place) {
    return selectors | ((place == 3 ? signs >> 1 : signs << (2 - place)) & 0x44444444);
}

// The top nibbles of a lane's four words of signs, as the scales of its groups.
TANDEM_DEVICE uint32_t own_group_scales(uint4 sign_words) {
    const uint32_t top_bytes =
        pick_bytes(pick_bytes(sign_words.x, sign_words.y, 0x73), pick_bytes(sign_words.z, sign_words.w, 0x73), 0x5410);
    return (top_bytes >> 3 & 0x1e1e1e1e) | 0x01010101;
}

// What that nibble holds in word `word` of this lane.
template <class T>
TANDEM_DEVICE uint32_t scale_nibble(const RowPair& rows, int word) {
    return uint32_t(T::group_scale(word % 2 == 0 ? rows[0] : rows[1], 2 * (lane_index() % 4) + word / 2) / 2) << 28;
}

// Gathers the group scales that the four lanes of a row pair hold.
TANDEM_DEVICE WholeBlock<true, false> with_shared_scales(const OwnGroups& own) {
    WholeBlock<true, false> block;
#pragma unroll
    for (int t = 0; t < 4; ++t) {
        const uint32_t scales = from_lane(own.group_scales, (lane_index() & ~3) + t);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            block.codes[2 * t + i] = own.codes[2 * t + i];
            block.group_scales[2 * t + i] = {byte_of(scales, 2 * i), byte_of(scales, 2 * i + 1)};
        }
    }
    block.scale = own.scale;
    return block;
}

// A lane has 16 octets; octet n is row n % 2 of group n / 2. First their grid indices. Then four words of signs, with
// sign i of octet n at bit 4i + n % 4 of word n / 4, so that a shift lines them up with byte selectors. The eighth sign
// follows from the others (see running_parities), so its nibble holds a group scale. Last, the float scales.
template <>
struct Tile<quant::IQ2_XXS> {
    using T = quant::IQ2_XXS;
    static constexpr bool spreads_one_row = true;
    static constexpr int parities_plane = 512, scales_plane = 1024;
    struct Packed {
        uint4 indices_and_signs[2];
        uint32_t scales;
    };
    struct Table : SelectorTable<256> {
        uint32_t levels;  // as a constant, NVIDIA's compiler would load it again for almost every use

        TANDEM_DEVICE void fill(const TileSource&) {
            if (threadIdx.x == 0) levels = T::levels;
            fill_with([](int i) { return quant::iq2_xxs_pattern(i); });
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
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) words[4 + i] = running_parities(words[4 + i]) | scale_nibble<T>(rows, i);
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
    TANDEM_DEVICE static OwnGroups unpack_own(const Packed& packed, const Table& table) {
        constexpr uint32_t negated_levels = 0x01010100 - T::levels;
        const uint32_t levels = table.levels;
        const uint4 sign_words = packed.indices_and_signs[1];
        OwnGroups block;
        block.group_scales = own_group_scales(sign_words);
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint32_t signs = eight_signs(word_of(&sign_words, group / 2));
            uint32_t selectors[2];
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                const int place = 2 * (group % 2) + row;
                const uint32_t indices = word_of(packed.indices_and_signs, group / 2);
                selectors[row] = with_sign_bits(look_up_byte(table.selectors, indices, place), signs, place);
            }
            const auto codes = [&](uint32_t four) { return pick_bytes(levels, negated_levels, four); };
            block.codes[group] = {codes(selectors[0]), codes(selectors[1]), codes(selectors[0] >> 16),
                                  codes(selectors[1] >> 16)};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.125F, scale.y * 0.125F};
        return block;
    }
    TANDEM_DEVICE static WholeBlock<true, false> unpack(const Packed& packed, const Table& table) {
        return with_shared_scales(unpack_own(packed, table));
    }
};

// IQ2_XS and IQ2_S have a scale for every 16 weights, so it is multiplied into the codes. A level is 11 · high + low,
// with digits of at most 4, and those times a scale still fit a byte. The group scales are a nibble a group, shared by
// two lanes.
struct Iq2Digits {
    using Block = WholeDigits<11>;

    template <class T>
    TANDEM_DEVICE static uint32_t own_scale_nibbles(const RowPair& rows) {
        const int t = lane_index() % 4;
        uint32_t nibbles = 0;
#pragma unroll 1
        for (int i = 0; i < 8; ++i)
            nibbles |= uint32_t(T::group_scale(t % 2 == 0 ? rows[0] : rows[1], 2 * i + t / 2) / 2) << (4 * i);
        return nibbles;
    }
    // The three digits times 2n + 1, as bytes. A negative byte carries into the next, and that carry is undone.
    template <int A, int B, int C>
    TANDEM_DEVICE static uint32_t scaled_digits(uint32_t n) {
        constexpr auto digits = uint32_t(A + 256 * B + 65536 * C);
        constexpr uint32_t carries = (A < 0) << 8 | (B < 0) << 16 | (C < 0) << 24;
        return n * (2 * digits) + (digits + carries);
    }
    // selectors_of(group, row) gives an octet's levels with their signs.
    template <class Selectors>
    TANDEM_DEVICE static Block unpack(uint2 group_scales, uint32_t scales, Selectors selectors_of) {
        Block block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            uint2 high[2], low[2];
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                const uint32_t selectors = selectors_of(group, row);
                const uint32_t n = (row == 0 ? group_scales.x : group_scales.y) >> (4 * group) & 15;
                const auto codes = [&](uint32_t positive, uint32_t negative) {
                    return uint2{pick_bytes(positive, negative, selectors),
                                 pick_bytes(positive, negative, selectors >> 16)};
                };
                high[row] = codes(scaled_digits<1, 2, 4>(n), scaled_digits<-1, -2, -4>(n));
                low[row] = codes(scaled_digits<-3, 3, -1>(n), scaled_digits<3, -3, 1>(n));
            }
            block.high[group] = as_operand(high[0], high[1]);
            block.low[group] = as_operand(low[0], low[1]);
        }
        const float2 scale = unpack_halves(scales);
        block.scale = {scale.x * 0.125F, scale.y * 0.125F};
        return block;
    }
};

// As IQ2_XXS, but the top nibble of a word of signs holds the ninth bits of its four grid indices. Then the group
// scales and the float scales.
template <>
struct Tile<quant::IQ2_XS> {
    using T = quant::IQ2_XS;
    static constexpr int parities_plane = 512, group_scales_plane = 1024, scales_plane = 1152;
    struct Packed {
        uint4 indices_and_signs[2];
        uint2 group_scales;
        uint32_t scales;
    };
    struct Table : SelectorTable<512> {
        TANDEM_DEVICE void fill(const TileSource&) {
            fill_with([](int i) { return quant::iq2_xs_pattern(i); });
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
#pragma unroll 1
        for (int word = 0; word < 4; ++word) {
            uint32_t indices = 0, ninth_bits = 0, signs = 0;
#pragma unroll
            for (int place = 0; place < 4; ++place) {
                const int octet = 4 * (2 * word + place / 2) + t;
                const auto index = uint32_t(T::grid_index(rows[place % 2], octet));
                indices |= (index & 255) << (8 * place);
                ninth_bits |= index >> 8 << (28 + place);
#pragma unroll
                for (int i = 0; i < 7; ++i) signs |= (T::signs(rows[place % 2], octet) >> i & 1) << (4 * i + place);
            }
            lane_word(tile, word) = indices;
            lane_word(tile, 4 + word) = running_parities(signs) | ninth_bits;
        }
        *vector_at<uint32_t>(tile, group_scales_plane, lane) = Iq2Digits::own_scale_nibbles<T>(rows);
        if (t == 0) *vector_at<uint32_t>(tile, scales_plane, lane / 4) = halves_of_rows(rows, 0);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices_and_signs);
        packed.group_scales = read<uint2>(tile, group_scales_plane, lane_index() / 2);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static Iq2Digits::Block unpack(const Packed& packed, const Table& table) {
        return Iq2Digits::unpack(packed.group_scales, packed.scales, [&](int group, int row) {
            const uint32_t signs = word_of(packed.indices_and_signs, 4 + group / 2);
            const uint32_t ninth_bits = (signs >> 28) * 0x00204081 & quant::each_byte;
            const uint32_t indices = index_pair(word_of(packed.indices_and_signs, group / 2), ninth_bits, group % 2);
            return with_sign_bits(table.selectors[indices >> (16 * row) & 511], eight_signs(signs),
                                  2 * (group % 2) + row);
        });
    }
};

// A lane has 16 octets, as in IQ2_XXS: the low bytes of their grid indices, and their signs. Then the indices' high
// bits, the group scales and the float scales.
template <>
struct Tile<quant::IQ2_S> {
    using T = quant::IQ2_S;
    static constexpr int high_bits_plane = 1024, group_scales_plane = 1152, scales_plane = 1280;
    struct Packed {
        uint4 indices_and_signs[2];
        uint2 group_scales;
        uint32_t high_bits, scales;
    };
    struct Table : SelectorTable<1024> {
        TANDEM_DEVICE void fill(const TileSource&) {
            fill_with([](int i) { return quant::iq2_s_pattern(i); });
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        uint32_t high_bits = 0;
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
        *vector_at<uint32_t>(tile, high_bits_plane, lane) = high_bits;
        *vector_at<uint32_t>(tile, group_scales_plane, lane) = Iq2Digits::own_scale_nibbles<T>(rows);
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
    TANDEM_DEVICE static Iq2Digits::Block unpack(const Packed& packed, const Table& table) {
        return Iq2Digits::unpack(packed.group_scales, packed.scales, [&](int group, int row) {
            const int word = group / 2;
            const uint32_t indices =
                index_pair(word_of(packed.indices_and_signs, word), packed.high_bits >> (2 * word), group % 2);
            return with_sign_bits(table.selectors[indices >> (16 * row) & 1023],
                                  word_of(packed.indices_and_signs, 4 + word), 2 * (group % 2) + row);
        });
    }
};

// For each group, a word with the grid indices of its four operand words. Then signs and scales as in IQ2_XXS, but with
// the signs of weights i and i + 4 in byte i. Last, the float scales.
template <>
struct Tile<quant::IQ3_XXS> {
    using T = quant::IQ3_XXS;
    static constexpr bool spreads_one_row = true;
    static constexpr int parities_plane = 1024, scales_plane = 1536;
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
            }
            lane_word(tile, 2 * word) = indices[0];
            lane_word(tile, 2 * word + 1) = indices[1];
            lane_word(tile, 8 + word) = running_parities(signs) | scale_nibble<T>(rows, word);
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
    TANDEM_DEVICE static OwnGroups unpack_own(const Packed& packed, const Table& table) {
        const uint4 sign_words = packed.indices_and_signs[2];
        OwnGroups block;
        block.group_scales = own_group_scales(sign_words);
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint32_t signs = eight_signs(word_of(&sign_words, group / 2));
            const auto codes = [&](int part) {
                return negated_where(look_up_byte(table.magnitudes, word_of(packed.indices_and_signs, group), part),
                                     signs >> (2 * (group % 2) + part % 2 + 4 * (part / 2)));
            };
            block.codes[group] = {codes(0), codes(1), codes(2), codes(3)};
        }
        const float2 scale = unpack_halves(packed.scales);
        block.scale = {scale.x * 0.25F, scale.y * 0.25F};
        return block;
    }
    TANDEM_DEVICE static WholeBlock<true, false> unpack(const Packed& packed, const Table& table) {
        return with_shared_scales(unpack_own(packed, table));
    }
};

// Indices and signs as in IQ3_XXS, with all eight signs. Then the indices' ninth bits, a group's at bit `group` of each
// byte. Then a word of group scales for each row, and the float scales.
template <>
struct Tile<quant::IQ3_S> {
    using T = quant::IQ3_S;
    static constexpr int ninth_bits_plane = 1536, group_scales_plane = 1664, scales_plane = 1728;
    struct Packed {
        uint4 indices_and_signs[3];
        uint2 group_scales;
        uint32_t ninth_bits, scales;
    };
    struct Table {
        uint32_t magnitudes[512];

        TANDEM_DEVICE void fill(const TileSource&) {
            for (int i = int(threadIdx.x); i < 512; i += int(blockDim.x)) magnitudes[i] = T::magnitudes(i);
            __syncthreads();
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int lane = lane_index(), t = lane % 4;
        uint32_t ninth_bits = 0;
#pragma unroll 1
        for (int word = 0; word < 4; ++word) {
            uint32_t indices[2] = {}, signs = 0;
#pragma unroll
            for (int place = 0; place < 4; ++place) {
                const uint8_t* block = rows[place % 2];
                const int group = 2 * word + place / 2, octet = 4 * group + t;
                const auto pair = uint32_t(T::grid_index(block, 2 * octet) | T::grid_index(block, 2 * octet + 1) << 16);
                indices[place / 2] |= (pair & 0x00ff00ff) << (8 * (place % 2));
                ninth_bits |= (pair >> 8 & 0x00010001) << (8 * (place % 2) + group);
                const uint32_t eight = T::signs(block, octet);
                signs |= (quant::spread_fields<1>(eight) | quant::spread_fields<1>(eight >> 4) << 4) << place;
            }
            lane_word(tile, 2 * word) = indices[0];
            lane_word(tile, 2 * word + 1) = indices[1];
            lane_word(tile, 8 + word) = signs;
        }
        *vector_at<uint32_t>(tile, ninth_bits_plane, lane) = ninth_bits;
        if (t != 0) return;
        *vector_at<uint2>(tile, group_scales_plane, lane / 4) = {quant::word_at(rows[0] + 106),
                                                                 quant::word_at(rows[1] + 106)};
        *vector_at<uint32_t>(tile, scales_plane, lane / 4) = halves_of_rows(rows, 0);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.indices_and_signs);
        packed.ninth_bits = read<uint32_t>(tile, ninth_bits_plane, lane_index());
        packed.group_scales = read<uint2>(tile, group_scales_plane, lane_index() / 4);
        packed.scales = read<uint32_t>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static WholeBlock<true, false> unpack(const Packed& packed, const Table& table) {
        WholeBlock<true, false> block;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint32_t signs = word_of(packed.indices_and_signs, 8 + group / 2);
            const auto codes = [&](int part) {
                const uint32_t indices = index_pair(word_of(packed.indices_and_signs, group),
                                                    packed.ninth_bits >> group & quant::each_byte, part / 2);
                return negated_where(table.magnitudes[indices >> (16 * (part % 2)) & 0xffff],
                                     signs >> (2 * (group % 2) + part % 2 + 4 * (part / 2)));
            };
            const auto scale = [&](uint32_t nibbles) {
                return byte_of(((group % 2 == 0 ? nibbles << 1 : nibbles >> 3) & 0x1e1e1e1e) | quant::each_byte,
                               group / 2);
            };
            block.codes[group] = {codes(0), codes(1), codes(2), codes(3)};
            block.group_scales[group] = {scale(packed.group_scales.x), scale(packed.group_scales.y)};
        }
        block.scale = unpack_halves(packed.scales);
        return block;
    }
};

}  // namespace tandem::ops::gpu
