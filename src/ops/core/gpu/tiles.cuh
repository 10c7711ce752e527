// How each weight type lies in GPU memory, and becomes operands of the tensor core.
//
// A tile is 16 rows by one segment of 256 weights, and is exactly as large as in the file. A matrix is its tiles, the
// segments of 16 rows side by side. Lane (g, t) owns rows 2g and 2g + 1, and in each group of 32 weights the eight from
// 8t, so that the activations need no special order. A tile is a few planes, each of one vector a lane, or a row pair.
// Where a tile is `in_halves`, the lane instead has the four weights from 4t of each half of a group.
//
// Tile<T>::pack writes a lane's part from its two rows of the file, `load` reads it into registers, and `unpack` makes
// what segment_product.cuh multiplies, with a Table that the block has filled in shared memory. This file has the float
// types, Q8_0 and the K types; tile_types.cuh names the others.
#pragma once

#include "formats/quant/types.h"
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {

constexpr int groups_per_segment = segment_width / 32;
constexpr int halves_per_segment = segment_width / 16;
constexpr int most_product_warps = 8;

// Blocks of 32 weights, each with a float scale.
struct ScaledBlocks {
    uint4 codes[groups_per_segment];
    float2 scales[groups_per_segment];
};

// One block of 256. Without GroupScales they are already in the codes.
template <bool GroupScales, bool Offsets>
struct WholeBlock {
    uint4 codes[groups_per_segment];
    int2 group_scales[groups_per_segment];
    uint2 offsets;  // of each row, for the four groups of 16 weights from 4t
    float2 scale, offset_scale;
};

// Halves of 16 weights, each with a float scale.
struct ScaledHalves {
    uint2 codes[halves_per_segment];
    float2 scales[halves_per_segment];
};

// The same, with an offset for each group.
struct OffsetHalves {
    uint2 codes[halves_per_segment];
    float2 scales[halves_per_segment], negated_offsets[groups_per_segment];
};

// As ScaledHalves, for codes of 256 · high + low.
struct CodebookHalves {
    uint2 high[halves_per_segment], low[halves_per_segment];
    float2 scales[halves_per_segment];
};

// One block of 256, with an integer scale for each half.
struct WholeHalves {
    uint2 codes[halves_per_segment];
    int2 group_scales[halves_per_segment];
    float2 scale;
};

// One block of 256, whose codes times their group scales are `base` · high + low.
struct WholeDigits {
    static constexpr int base = 11;
    uint4 high[groups_per_segment], low[groups_per_segment];
    float2 scale;
};

template <class T>
struct FloatBlock {
    uint4 values[2 * groups_per_segment];
};

using RowPair = const uint8_t* [2];

// Vector `index` of a tile's plane that starts at byte `plane`.
template <class Vector, class Byte>
TANDEM_DEVICE auto* vector_at(Byte* tile, int plane, int index) {
    using Qualified = std::conditional_t<std::is_const_v<Byte>, const Vector, Vector>;
    return reinterpret_cast<Qualified*>(tile + plane) + index;
}

struct GlobalTile {
    const std::byte* bytes;
};
struct SharedTile {
    const std::byte* bytes;
};

template <class Vector>
TANDEM_DEVICE Vector read(GlobalTile tile, int plane, int index) {
    return load_weights(vector_at<Vector>(tile.bytes, plane, index));
}

template <class Vector>
TANDEM_DEVICE Vector read(SharedTile tile, int plane, int index) {
    return *vector_at<Vector>(tile.bytes, plane, index);
}

template <class Stored, int Count>
TANDEM_DEVICE void load_lane_planes(Stored tile, uint4 (&planes)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; ++i) planes[i] = read<uint4>(tile, 0, i * warp_size + lane_index());
}

template <int Count>
TANDEM_DEVICE void store_lane_planes(std::byte* tile, const uint32_t (&words)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; i += 4)
        *vector_at<uint4>(tile, 0, i / 4 * warp_size + lane_index()) = {words[i], words[i + 1], words[i + 2],
                                                                        words[i + 3]};
}

// Word `index` of those that load_lane_planes gives this lane.
TANDEM_DEVICE uint32_t& lane_word(std::byte* tile, int index) {
    return *vector_at<uint32_t>(tile, 0, (index / 4 * warp_size + lane_index()) * 4 + index % 4);
}

// `index` must be known at compile time, or the vectors leave the registers.
TANDEM_DEVICE uint32_t word_of(const uint4* vectors, int index) {
    const uint4& v = vectors[index / 4];
    return index % 4 == 0 ? v.x : index % 4 == 1 ? v.y : index % 4 == 2 ? v.z : v.w;
}

TANDEM_DEVICE int byte_of(uint32_t word, int index) { return int(pick_bytes(word, 0, 0x4440 + index)); }

// Word `part` of this lane's matrix operand for a group: four codes of row part % 2.
template <class T>
TANDEM_DEVICE uint32_t operand_word(const RowPair& rows, int group, int part) {
    uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int j = 32 * group + 8 * (lane_index() % 4) + 4 * (part / 2) + i;
        word |= uint32_t(quant::code_of<T>(rows[part % 2] + j / T::weights * T::bytes, j % T::weights) & 255)
                << (8 * i);
    }
    return word;
}

TANDEM_DEVICE uint32_t halves_of_rows(const RowPair& rows, int offset) {
    return read_unaligned<uint16_t>(rows[0] + offset) | uint32_t(read_unaligned<uint16_t>(rows[1] + offset)) << 16;
}

// A plane of a word for each group, which the four lanes of a row pair share: two bytes of each row, from
// `first` + group · `stride`.
TANDEM_DEVICE void pack_scale_words(const RowPair& rows, std::byte* plane, int first, int stride) {
    for (int half = 0; half < 2; ++half)
        *vector_at<uint32_t>(plane, 0, half * warp_size + lane_index()) =
            halves_of_rows(rows, first + (4 * half + lane_index() % 4) * stride);
}

template <class Stored>
TANDEM_DEVICE void load_scale_words(Stored tile, int plane, uint4 (&words)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) words[half] = read<uint4>(tile, plane, 8 * half + lane_index() / 4);
}

template <class T>
constexpr int tile_bytes = tile_rows*(segment_width / T::weights) * T::bytes;

// What a Table is filled from. Only a tile that is `by_matrix` is given the codebooks.
struct TileSource {
    gguf::TensorType type;
    int tile_bytes;
    const quant::Codebooks* codebooks = nullptr;
};

struct NoTable {
    TANDEM_DEVICE void fill(const TileSource&) {}
};

// F16 and BF16: sixteen operands, two for each group.
template <class T>
struct Tile {
    using Packed = FloatBlock<T>;
    using Table = NoTable;

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        uint32_t words[64];
#pragma unroll
        for (int i = 0; i < 64; ++i)
            words[i] = read_unaligned<uint32_t>(rows[i % 2] + 64 * (i / 8) + 16 * (lane_index() % 4) + 4 * (i % 8 / 2));
        store_lane_planes(tile, words);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.values);
        return packed;
    }
    TANDEM_DEVICE static Packed unpack(const Packed& packed, const Table&) { return packed; }
};

template <class T>
constexpr bool has_halves = requires {
    Tile<T>::in_halves;
};
template <class T>
constexpr bool has_one_row_product = requires {
    Tile<T>::spreads_one_row;
};
template <class T>
constexpr bool has_table_by_matrix = requires {
    Tile<T>::by_matrix;
};

// Eight operands, then the scales of each row pair.
template <>
struct Tile<quant::Q8_0> {
    using T = quant::Q8_0;
    using Table = NoTable;
    static constexpr int scales_plane = 4096;
    struct Packed {
        uint4 codes[8], scales[2];
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        uint32_t words[32];
#pragma unroll
        for (int i = 0; i < 32; ++i) words[i] = operand_word<T>(rows, i / 4, i % 4);
        store_lane_planes(tile, words);
        pack_scale_words(rows, tile + scales_plane, 0, T::bytes);
    }
    template <class Stored>
    TANDEM_DEVICE static Packed load(Stored tile) {
        Packed packed;
        load_lane_planes(tile, packed.codes);
        load_scale_words(tile, scales_plane, packed.scales);
        return packed;
    }
    TANDEM_DEVICE static ScaledBlocks unpack(const Packed& packed, const Table&) {
        ScaledBlocks blocks;
#pragma unroll
        for (int group = 0; group < 8; ++group) {
            blocks.codes[group] = packed.codes[group];
            blocks.scales[group] = unpack_halves(word_of(packed.scales, group));
        }
        return blocks;
    }
};

// A word of codes for each group, its four operand words two bits apart. Then group scales (a nibble a group, shared
// by two lanes), offsets (a nibble for each row) and the float scales.
template <>
struct Tile<quant::Q2_K> {
    using T = quant::Q2_K;
    using Table = NoTable;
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
            const uint32_t first = (packed.group_scales.x >> (4 * group)) & 15;
            const uint32_t second = (packed.group_scales.y >> (4 * group)) & 15;
            block.codes[group] = {(word & two_bits) * first, (word >> 2 & two_bits) * second,
                                  (word >> 4 & two_bits) * first, (word >> 6 & two_bits) * second};
        }
        block.offsets = {packed.offsets & 0x0f0f0f0f, packed.offsets >> 4 & 0x0f0f0f0f};
        block.scale = unpack_halves(packed.scales.x);
        block.offset_scale = unpack_halves(packed.scales.y);
        return block;
    }
};

// Two words of codes for each group, a nibble for each row. Then each row's first 16 bytes, as in the file.
template <>
struct Tile<quant::Q4_K> {
    using T = quant::Q4_K;
    using Table = NoTable;
    static constexpr int headers_plane = 2048;
    struct Packed {
        uint4 codes[4], headers[2];
    };

    TANDEM_DEVICE static void pack(const RowPair& rows, std::byte* tile) {
        uint32_t words[16] = {};
#pragma unroll
        for (int i = 0; i < 32; ++i) words[i / 2] |= operand_word<T>(rows, i / 4, i % 4) << (4 * (i % 2));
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
            const uint32_t low = word_of(packed.codes, 2 * group), high = word_of(packed.codes, 2 * group + 1);
            block.codes[group] = {low & 0x0f0f0f0f, low >> 4 & 0x0f0f0f0f, high & 0x0f0f0f0f, high >> 4 & 0x0f0f0f0f};
            block.group_scales[group] = {byte_of(group < 4 ? scales[0].x : scales[0].y, group % 4),
                                         byte_of(group < 4 ? scales[1].x : scales[1].y, group % 4)};
        }
        block.offsets = {offsets[0], offsets[1]};
        block.scale = {floats[0].x, floats[1].x};
        block.offset_scale = {floats[0].y, floats[1].y};
        return block;
    }
};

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
