// Reads one segment of one weight row of the IQ types that have a grid, for grid_row.h. The layouts are those of
// formats/quant/iq_types.h. An octet is eight weights.
//
// A GridSegment<T> has:
//   codes(v)        unsigned bytes. 64-bit lane l is octet 8l + v.
//   scales          a short for each 16 weights.
//   signs           in IQ2 and IQ3, whose codes are magnitudes. signs.of(v) goes with codes(v).
//   offsets         in IQ1, for the even and the odd octets: what each adds to its codes, times its scale.
//   stored_scale()  the binary16 that `factor` multiplies to give T::scale.
//   join_indices()  must have filled `indices` from the same block.
#pragma once

#include "ops/core/cpu/kernels/transposed.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

using NativeWords = native::Words;

TANDEM_PORTABLE __m256i load_32_bytes(const uint8_t* from) { return native::settled(read_unaligned<__m256i>(from)); }

// Rearranges each 64-bit lane. A byte of `pattern` is the number of one of the lane's bytes.
TANDEM_PORTABLE __m256i shuffle_in_lanes(__m256i vector, uint64_t pattern) {
    const auto even = int64_t(pattern), odd = int64_t(pattern + 0x0808080808080808);
    return _mm256_shuffle_epi8(vector, _mm256_setr_epi64x(even, odd, even, odd));
}

// Turns a byte of signs for each octet into the operands of vpsignb, whose bytes are negative for a negative weight and
// never 0. With `HasParity`, the eighth sign is not stored, and the top bits are clear.
template <bool HasParity>
class Signs {
public:
#ifdef TANDEM_KERNELS_AVX_VNNI
    // With a lane's bytes as the matrix, a byte with one bit picks that column, and 0x7f gives the parities.
    TANDEM_PORTABLE explicit Signs(__m256i bytes)
        : bits_(_mm256_gf2p8affine_epi64_epi8(_mm256_set1_epi64x(int64_t(HasParity ? 0x7f40201008040201 : each_bit)),
                                              bytes, 0)) {}

    // Bit 7 - v of byte j is the sign of weight j. The lowest bit is set to keep the byte from being 0.
    [[nodiscard]] TANDEM_PORTABLE __m256i of(int v) const {
        const __m256i ones = _mm256_set1_epi8(1);
        return v < 7 ? _mm256_slli_epi16(bits_ | ones, v) : _mm256_slli_epi16(bits_, v) | ones;
    }
#else
    TANDEM_PORTABLE explicit Signs(__m256i bytes)
        : bits_(HasParity ? __m256i(with_eighth_signs(NativeWords(bytes))) : bytes) {}

    // The sum is at least 128 only where the bit is set.
    [[nodiscard]] TANDEM_PORTABLE __m256i of(int v) const {
        const __m256i own = shuffle_in_lanes(bits_, v * 0x0101010101010101U) & _mm256_set1_epi64x(int64_t(each_bit));
        return _mm256_add_epi8(own, _mm256_set1_epi64x(0x01406070787c7e7f));
    }
#endif

private:
    static constexpr uint64_t each_bit = 0x8040201008040201;

    __m256i bits_;
};

// Lane l is the grid's entry at index(l). Loads and blends are faster than a gather.
template <class Entry, class Index>
TANDEM_PORTABLE __m256i entries_of(const Entry* grid, const Index& index) {
    const auto entry = [&](size_t lane) __attribute__((always_inline)) {
        if constexpr (sizeof(Entry) == 8) return native::settled(_mm256_set1_epi64x(int64_t(grid[index(lane)])));
        return native::settled(_mm256_set1_epi32(int32_t(grid[index(lane)])));
    };
    const auto octet = [&](size_t lane) __attribute__((always_inline)) {
        if constexpr (sizeof(Entry) == 8) return entry(lane);
        return _mm256_blend_epi32(entry(2 * lane), entry(2 * lane + 1), 0xaa);
    };
    return _mm256_blend_epi32(_mm256_blend_epi32(octet(0), octet(1), 0x0c),
                              _mm256_blend_epi32(octet(2), octet(3), 0xc0), 0xf0);
}

// Gives one of two adjacent indices. Loads limit the speed, so one load serves both.
template <class Index>
TANDEM_PORTABLE size_t one_of_two(const void* indices, size_t at) {
    using Both = std::conditional_t<sizeof(Index) == 1, uint16_t, uint32_t>;
    size_t both = read_unaligned<Both>(static_cast<const uint8_t*>(indices) + at / 2 * sizeof(Both));
    __asm__("" : "+r"(both));
    return at % 2 == 0 ? Index(both) : both >> (8 * sizeof(Index));
}

// A segment's grid indices, where the file has their low bytes and their high bits apart. They are joined in vectors,
// and read back one by one.
class JoinedIndices {
public:
    // Takes indices 32 · half and up.
    TANDEM_PORTABLE void join(size_t half, const uint8_t* low_bytes, NativeWords high_bytes) {
        const __m256i low = load_32_bytes(low_bytes);
        shorts_[2 * half] = _mm256_unpacklo_epi8(low, __m256i(high_bytes));
        shorts_[2 * half + 1] = _mm256_unpackhi_epi8(low, __m256i(high_bytes));
    }

    // Unpacking exchanges the second and the third eight of each 32.
    TANDEM_PORTABLE size_t operator[](size_t i) const {
        return one_of_two<uint16_t>(shorts_, (i & ~size_t{24}) | (i & 8) << 1 | (i & 16) >> 1);
    }

private:
    __m256i shorts_[4];
};

TANDEM_PORTABLE NativeWords widened_bytes(const uint8_t* eight) {
    return NativeWords(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read_unaligned<int64_t>(eight))));
}
TANDEM_PORTABLE NativeWords widened_nibbles(const uint8_t* four) {
    return (read_unaligned<uint32_t>(four) + NativeWords{}) >> NativeWords{0, 4, 8, 12, 16, 20, 24, 28} & 15;
}

// Gives `scales` from the scale of each 32 weights, or from 16 nibbles, of which n is the scale 2n + 1.
TANDEM_PORTABLE __m256i scales_by_32(NativeWords scales) { return __m256i(scales | scales << 16); }
TANDEM_PORTABLE __m256i scales_by_16(const uint8_t* nibbles) {
    const NativeWords bytes = widened_bytes(nibbles);
    return __m256i(((bytes << 1 | bytes << 13) & 0x001e001e) | 0x00010001);
}

// The grid has the levels as 0, 8 and 16, so a weight is its code less 7, or less 9 if it moves down.
TANDEM_PORTABLE __m256i iq1_offsets(__m256i scales, __m256i two_if_down) {
    return _mm256_mullo_epi16(scales, _mm256_sub_epi16(_mm256_set1_epi16(-7), two_if_down & _mm256_set1_epi16(2)));
}

struct GridSegmentBase {
    static constexpr float factor = 0.125F;

    const ByteValueGrids& grids;
    const uint8_t* block;
    const JoinedIndices& indices;

    TANDEM_PORTABLE static void join_indices(const uint8_t* /*block*/, JoinedIndices& /*joined*/) {}
    [[nodiscard]] TANDEM_PORTABLE uint16_t stored_scale() const { return read_unaligned<uint16_t>(block); }
};

template <class T>
struct GridSegment;

template <>
struct GridSegment<quant::IQ1_S> : GridSegmentBase {
    NativeWords groups = native::load_shorts(block + 34);
    __m256i scales = scales_by_32((groups >> 11 & 14) | 1);
    __m256i offsets[2] = {iq1_offsets(scales, scales_by_32(groups >> 14)), offsets[0]};

    TANDEM_PORTABLE static void join_indices(const uint8_t* from, JoinedIndices& joined) {
        joined.join(0, from + 2, fields_from<3>(native::load_shorts(from + 34), 0));
    }

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq1, [&](size_t lane) { return indices[8 * lane + v]; });
    }
};

template <>
struct GridSegment<quant::IQ1_M> : GridSegmentBase {
    __m256i nibbles = _mm256_cvtepu8_epi16(native::load_16_bytes(block + 32));
    __m256i scales = scales_of(read_unaligned<int64_t>(block + 48));
    __m256i offsets[2] = {iq1_offsets(scales, _mm256_srli_epi16(nibbles, 2)),
                          iq1_offsets(scales, _mm256_srli_epi16(nibbles, 6))};

    TANDEM_PORTABLE static void join_indices(const uint8_t* from, JoinedIndices& joined) {
        const auto bytes = NativeWords(_mm256_cvtepu8_epi16(native::load_16_bytes(from + 32)));
        joined.join(0, from, (bytes | bytes << 4) & 0x07070707);
    }

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq1, [&](size_t lane) { return indices[8 * lane + v]; });
    }

    // The product moves the top nibbles of four shorts side by side.
    [[nodiscard]] TANDEM_PORTABLE uint16_t stored_scale() const {
        return uint16_t((read_unaligned<uint64_t>(block + 48) & 0xf000f000f000f000) * 0x1001001001 >> 48);
    }

    // The product moves each field of three bits to the top of its short.
    TANDEM_PORTABLE static __m256i scales_of(int64_t shorts) {
        const __m256i repeated = shuffle_in_lanes(_mm256_cvtepu16_epi64(_mm_cvtsi64_si128(shorts)), 0x0100010001000100);
        const __m256i at_top = _mm256_mullo_epi16(repeated, _mm256_set1_epi64x(0x0010008004002000));
        return _mm256_srli_epi16(at_top, 12) | _mm256_set1_epi16(1);
    }
};

template <>
struct GridSegment<quant::IQ2_XXS> : GridSegmentBase {
    NativeWords groups = NativeWords(_mm256_permute4x64_epi64(
        __m256i(_mm256_shuffle_ps(__m256(load_32_bytes(block + 2)), read_unaligned<__m256>(block + 34), 0xdd)), 0xd8));
    Signs<true> signs{__m256i(sign_fields(groups))};
    __m256i scales = scales_by_32(groups >> 27 | 1);

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq2_xxs,
                          [&](size_t lane) { return one_of_two<uint8_t>(block + 2, 16 * lane + v / 4 * 8 + v % 4); });
    }
};

template <>
struct GridSegment<quant::IQ2_XS> : GridSegmentBase {
    __m256i sevens = _mm256_packus_epi16(_mm256_srli_epi16(load_32_bytes(block + 2), 9),
                                         _mm256_srli_epi16(load_32_bytes(block + 34), 9));
    Signs<true> signs{_mm256_permute4x64_epi64(sevens, 0xd8)};
    __m256i scales = scales_by_16(block + 66);

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq2_xs,
                          [&](size_t lane) { return one_of_two<uint16_t>(block + 2, 8 * lane + v) & 511; });
    }
};

template <>
struct GridSegment<quant::IQ2_S> : GridSegmentBase {
    Signs<false> signs{load_32_bytes(block + 34)};
    __m256i scales = scales_by_16(block + 74);

    TANDEM_PORTABLE static void join_indices(const uint8_t* from, JoinedIndices& joined) {
        joined.join(0, from + 2, fields_from<2>(widened_bytes(from + 66), 0));
    }

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq2_s, [&](size_t lane) { return indices[8 * lane + v]; });
    }
};

// An entry of IQ3's grids is half an octet. This gives the number of the one in 32-bit lane `lane` of codes(v).
TANDEM_PORTABLE size_t iq3_entry(int v, size_t lane) { return 16 * (lane / 2) + 2 * size_t(v) + lane % 2; }

template <>
struct GridSegment<quant::IQ3_XXS> : GridSegmentBase {
    static constexpr float factor = 0.25F;

    NativeWords groups = NativeWords(load_32_bytes(block + 66));
    Signs<true> signs{__m256i(sign_fields(groups))};
    __m256i scales = scales_by_32(groups >> 27 | 1);

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq3_xxs,
                          [&](size_t lane) { return one_of_two<uint8_t>(block + 2, iq3_entry(v, lane)); });
    }
};

template <>
struct GridSegment<quant::IQ3_S> : GridSegmentBase {
    static constexpr float factor = 1;

    Signs<false> signs{load_32_bytes(block + 74)};
    __m256i scales = scales_by_32(widened_nibbles(block + 106) << 1 | 1);

    TANDEM_PORTABLE static void join_indices(const uint8_t* from, JoinedIndices& joined) {
        for (size_t half = 0; half < 2; ++half)
            joined.join(half, from + 2 + 32 * half, fields_from<1>(widened_nibbles(from + 66 + 4 * half), 0));
    }

    [[nodiscard]] TANDEM_PORTABLE __m256i codes(int v) const {
        return entries_of(grids.iq3_s, [&](size_t lane) { return indices[iq3_entry(v, lane)]; });
    }
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
