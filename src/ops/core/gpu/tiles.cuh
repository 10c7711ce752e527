// How each weight type lies in GPU memory, and becomes operands of the tensor core.
//
// A tile is 16 rows by one segment of 256 weights, and is exactly as large as in the file. A matrix is its tiles, the
// segments of 16 rows side by side. Lane (g, t) owns rows 2g and 2g + 1, and in each group of 32 weights the eight from
// 8t, so that the activations need no special order. A tile is a few planes, each of one vector a lane, or a row pair.
// Where a tile is `in_halves`, the lane instead has the four weights from 4t of each half of a group.
//
// Tile<T>::pack writes a lane's part from its two rows of the file, `load` reads it into registers, and `unpack` makes
// what segment_product.cuh multiplies, with a Table that the block has filled in shared memory. This file has the float
// types and Q8_0; tile_types.cuh names the others.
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

// One block of 256 for one_row_product.cuh. Lane t has only the scales of groups 2t and 2t + 1.
struct OwnGroups {
    uint4 codes[groups_per_segment];
    uint32_t group_scales;  // a byte for each row of the first group, and then of the second
    float2 scale;
};

// The same with a scale and an offset for each half. The second row's codes are four times too large.
struct OwnHalves {
    uint4 codes[groups_per_segment];
    // Half t / 2 of groups 4 · (t % 2) and the next three: x has the even groups, and each word two bytes a row.
    uint2 group_scales;
    uint2 offsets;  // as in WholeBlock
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

// One block of 256, whose codes times their group scales are Base · high + low.
template <int Base>
struct WholeDigits {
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

// A warp prefetches a tile into the L2 cache, a line for each lane. Of a larger tile that is only the start.
TANDEM_DEVICE void prefetch_tile(const std::byte* tile, int bytes) {
    if (const int offset = lane_index() * cache_line; offset < bytes) prefetch_line(tile + offset);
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

// Four bytes below 16 as the low nibbles of a word.
TANDEM_DEVICE uint32_t as_nibbles(uint32_t bytes) { return pick_bytes(bytes | bytes >> 4, 0, 0x4420); }

// Word n of byte selectors, where four such words are stored as three, the last in the nibbles' top bits.
TANDEM_DEVICE uint32_t three_bit_selectors(const uint4* vectors, int n) {
    const auto word = [&](int i) { return word_of(vectors, n / 4 * 3 + i); };
    if (n % 4 < 3) return word(n % 4) & 0x77777777;
    return (word(0) >> 3 & 0x11111111) | (word(1) >> 2 & 0x22222222) | (word(2) >> 1 & 0x44444444);
}

// Some types store seven signs of an octet, and the eighth is their parity. Their tiles have a `parities_plane`, in
// whose words nibble i is the exclusive or of sign nibbles 0 to i, so that two instructions give all eight. The top
// nibble is free for other bits.
constexpr uint32_t seven_nibbles = 0x0fffffff;
TANDEM_DEVICE uint32_t running_parities(uint32_t signs) {
    signs ^= signs << 4;
    signs ^= signs << 8;
    return (signs ^ signs << 16) & seven_nibbles;
}
TANDEM_DEVICE uint32_t eight_signs(uint32_t parities) { return (parities & seven_nibbles) ^ parities << 4; }

// A group's matrix operand, from this lane's eight codes of each row.
TANDEM_DEVICE uint4 as_operand(uint2 first, uint2 second) { return {first.x, second.x, first.y, second.y}; }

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
constexpr bool has_parities_plane = requires {
    Tile<T>::parities_plane;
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

}  // namespace tandem::ops::gpu
