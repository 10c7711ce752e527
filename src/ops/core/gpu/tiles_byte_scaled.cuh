// The tiles of MXFP4 and of the published files' ROCmFPX types. See tiles.cuh.
//
// Stored codes lie in the nibbles of a word, where they select their levels by a byte shuffle. Scale bytes go through a
// table, which also serves the subnormal and invalid ones and a codebook's unit.
#pragma once

#include "ops/core/gpu/tiles.cuh"

namespace tandem::ops::gpu {

template <class T>
TANDEM_DEVICE const uint8_t* block_of(const RowPair& rows, int row, int group) {
    return (row == 0 ? rows[0] : rows[1]) + group * T::bytes;
}

struct ScaleTable {
    float scales[256];

    template <class Scale>
    TANDEM_DEVICE void fill_with(Scale scale_of) {
        for (int byte = int(threadIdx.x); byte < 256; byte += int(blockDim.x)) scales[byte] = scale_of(byte);
        __syncthreads();
    }
    TANDEM_DEVICE float2 pair(uint32_t word, int first, int second) const {
        return {scales[byte_of(word, first)], scales[byte_of(word, second)]};
    }
};

// A word for each row of each group, then a scale byte for each. The two types differ only in their tables, so
// MXFP4's products serve both.
template <class T>
struct NibbleTile {
    static constexpr int scales_plane = 2048;
    struct Packed {
        uint4 codes[4], scales;
    };
    struct Table : ScaleTable {
        uint4 levels;

        TANDEM_DEVICE void fill(const TileSource& source) {
            using Other = quant::ROCMFP4_FAST;
            const bool other = source.type == Other::type;
            const uint64_t low = other ? Other::Codes::low : T::Codes::low;
            const uint64_t high = other ? Other::Codes::high : T::Codes::high;
            if (threadIdx.x == 0) levels = {uint32_t(low), uint32_t(low >> 32), uint32_t(high), uint32_t(high >> 32)};
            fill_with([&](int byte) { return other ? Other::scale_of(byte) : T::scale_of(byte); });
        }
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const int t = lane_index() % 4;
#pragma unroll 1
        for (int n = 0; n < 16; ++n) {
            const uint8_t* block = block_of<T>(rows, n % 2, n / 2);
            lane_word(tile, n) = as_nibbles(T::indices(block, 2 * t)) | as_nibbles(T::indices(block, 2 * t + 1)) << 16;
            if (n / 4 == t) tile[scales_plane + 4 * lane_index() + n % 4] = std::byte(block[T::scales_at]);
        }
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
        packed.scales = read<uint4>(tile, scales_plane, lane_index() / 4);
        return packed;
    }
    TANDEM_DEVICE static ScaledBlocks unpack(const Packed& packed, const Table& table) {
        const uint4 levels = table.levels;
        // A shuffle reaches eight bytes, so both signs are looked up and a third shuffle chooses.
        const auto codes = [&](uint32_t word) {
            const uint32_t magnitudes = word & 0x77777777, signs = (word >> 1 & 0x44444444) | 0x32103210;
            const auto four = [&](int shift) {
                return pick_bytes(pick_bytes(levels.x, levels.y, magnitudes >> shift),
                                  pick_bytes(levels.z, levels.w, magnitudes >> shift), signs >> shift);
            };
            return uint2{four(0), four(16)};
        };
        ScaledBlocks blocks;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            const uint2 first = codes(word_of(packed.codes, 2 * group));
            const uint2 second = codes(word_of(packed.codes, 2 * group + 1));
            blocks.codes[group] = {first.x, second.x, first.y, second.y};
            blocks.scales[group] = table.pair(word_of(&packed.scales, group / 2), group % 2 * 2, group % 2 * 2 + 1);
        }
        return blocks;
    }
};

template <>
struct Tile<quant::MXFP4> : NibbleTile<quant::MXFP4> {};
template <>
struct Tile<quant::ROCMFP4_FAST> : NibbleTile<quant::ROCMFP4_FAST> {};

// Codes of two or three bits. The selectors of a half are a word with a nibble for each code, the first row's first.
// Two halves of 2-bit codes share a word, and four halves of 3-bit codes three words, the last in the nibbles' top
// bits. Then a word of scale bytes for each group: the first row's two, and the second's.
template <class T>
struct SmallCodeTile {
    static constexpr bool in_halves = true, spreads_one_row = true;
    static constexpr int scales_plane = 512 * T::bits;
    struct Packed {
        uint4 codes[T::bits], scales[2];
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        const auto of_half = [&](int half) {
            const auto of_row = [&](int row) {
                return as_nibbles(T::indices(block_of<T>(rows, row, half / 2), 4 * (half % 2) + lane_index() % 4));
            };
            return of_row(0) | of_row(1) << 16;
        };
#pragma unroll 1
        for (int n = 0; n < 4 * T::bits; ++n) {
            if constexpr (T::bits == 2) {
                lane_word(tile, n) = of_half(2 * n) | of_half(2 * n + 1) << 2;
            } else {
                const int first = n / 3 * 4;
                lane_word(tile, n) = of_half(first + n % 3) | (of_half(first + 3) >> (n % 3) & 0x11111111) << 3;
            }
        }
        pack_scale_words(rows, tile + scales_plane, T::scales_at, T::bytes);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
        load_scale_words(tile, scales_plane, packed.scales);
        return packed;
    }
    TANDEM_DEVICE static uint32_t selectors(const Packed& packed, int half) {
        if constexpr (T::bits == 2) return word_of(packed.codes, half / 2) >> (2 * (half % 2)) & 0x33333333;
        return three_bit_selectors(packed.codes, half);
    }
    TANDEM_DEVICE static float2 scales(const Packed& packed, const ScaleTable& table, int half) {
        return table.pair(word_of(packed.scales, half / 2), half % 2, 2 + half % 2);
    }
    // For one_row_product.cuh, this gives the scales of groups 2t and 2t + 1.
    TANDEM_DEVICE static void own_scales(const Packed& packed, const ScaleTable& table, float4 (&scales)[2]) {
        const int t = lane_index() % 4;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const auto of_lane = [&](int lane) { return word_of(packed.scales, 2 * lane + i); };
            const uint32_t even = t < 2 ? of_lane(0) : of_lane(2), odd = t < 2 ? of_lane(1) : of_lane(3);
            const uint32_t word = t % 2 == 0 ? even : odd;
            const float2 first = table.pair(word, 0, 1), second = table.pair(word, 2, 3);
            scales[i] = {first.x, first.y, second.x, second.y};
        }
    }
};

template <class T>
struct FixedLevelTile : SmallCodeTile<T> {
    using Base = SmallCodeTile<T>;
    struct Table : ScaleTable {
        TANDEM_DEVICE void fill(const TileSource&) {
            fill_with([](int byte) { return T::scale_of(byte); });
        }
    };

    TANDEM_DEVICE static ScaledHalves unpack(const typename Base::Packed& packed, const Table& table) {
        constexpr auto low = uint32_t(T::Codes::low), high = uint32_t(T::Codes::low >> 32);
        ScaledHalves halves;
#pragma unroll
        for (int half = 0; half < halves_per_segment; ++half) {
            const uint32_t selectors = Base::selectors(packed, half);
            halves.codes[half] = {pick_bytes(low, high, selectors), pick_bytes(low, high, selectors >> 16)};
            halves.scales[half] = Base::scales(packed, table, half);
        }
        return halves;
    }
};

template <>
struct Tile<quant::ROCMFP3> : FixedLevelTile<quant::ROCMFP3> {};
template <>
struct Tile<quant::ROCMFP2> : FixedLevelTile<quant::ROCMFP2> {};

template <class T>
struct CodebookTile : SmallCodeTile<T> {
    using Base = SmallCodeTile<T>;
    static constexpr bool by_matrix = true;
    struct Table : ScaleTable {
        uint4 high, low;  // as in quant::Codebooks

        TANDEM_DEVICE void fill(const TileSource& source) {
            const quant::Codebooks& codebooks = *source.codebooks;
            if (threadIdx.x == 0) {
                high = at<uint4>(codebooks.high);
                low = at<uint4>(codebooks.low);
            }
            const float2 units = at<float2>(codebooks.units);
            fill_with([&](int byte) { return T::scale_of(byte & 0x7f) * (byte < 0x80 ? units.x : units.y); });
        }
    };

    TANDEM_DEVICE static CodebookHalves unpack(const typename Base::Packed& packed, const Table& table) {
        const uint4 high = table.high, low = table.low;
        CodebookHalves halves;
#pragma unroll
        for (int half = 0; half < halves_per_segment; ++half) {
            const uint32_t selectors = Base::selectors(packed, half);
            const uint32_t scale_bytes = word_of(packed.scales, half / 2);
            const auto digits = [&](uint4 codebooks) {
                if constexpr (T::bits == 2) {
                    // Both codebooks fit one shuffle, so the codebook is the selectors' third bit.
                    const uint32_t both = selectors + (scale_bytes >> (7 + 8 * (half % 2)) & 0x00010001) * 0x4444;
                    return uint2{pick_bytes(codebooks.x, codebooks.z, both),
                                 pick_bytes(codebooks.x, codebooks.z, both >> 16)};
                } else {
                    // A multiplication chooses the codebook, because selections would share the shuffles' unit.
                    const auto of_row = [&](int shift) {
                        const uint32_t codebook = byte_of(scale_bytes >> 7 & quant::each_byte, half % 2 + shift / 8);
                        return pick_bytes(codebooks.x + codebook * (codebooks.z - codebooks.x),
                                          codebooks.y + codebook * (codebooks.w - codebooks.y), selectors >> shift);
                    };
                    return uint2{of_row(0), of_row(16)};
                }
            };
            halves.high[half] = digits(high);
            halves.low[half] = digits(low);
            halves.scales[half] = Base::scales(packed, table, half);
        }
        return halves;
    }
};

template <>
struct Tile<quant::ROCMFP3_MIX> : CodebookTile<quant::ROCMFP3_MIX> {};
template <>
struct Tile<quant::ROCMFP2_MIX> : CodebookTile<quant::ROCMFP2_MIX> {};

}  // namespace tandem::ops::gpu
