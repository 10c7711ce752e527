// The primitives that AMD has no instruction for, made of those that it has. Include those first.
#pragma once

#include <type_traits>

#include "base/portable.h"
#include "device/gpu/hip/fragments.h"

namespace tandem::device::gpu {

constexpr bool small_shared_memory = true;
constexpr bool spare_registers = false;
constexpr bool copies_in_background = false;
constexpr bool one_column_is_cheaper = true;

// AMD has no PDL: a kernel starts when the one before it has finished, so none is given a count to wait for.
TANDEM_DEVICE void release_next_kernel() {}
TANDEM_DEVICE void wait_for_inputs() {}
TANDEM_DEVICE void count_finished(uint32_t* /*counter*/) {}
TANDEM_DEVICE void wait_for_count(const uint32_t* /*counter*/, uint32_t /*count*/) {}

namespace amd {

template <class T, class Move>
TANDEM_DEVICE T word_by_word(T value, Move move) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    auto words = read_unaligned<Words<sizeof(T) / 4>>(&value);
#pragma unroll
    for (uint32_t& word : words.at) word = move(word);
    return read_unaligned<T>(&words);
}

template <Element E>
TANDEM_DEVICE float4 multiply_floats(uint4 a, uint2 b, float4 c) {
    const Words<4> d = multiply<E, 2>({{a.x, a.y, a.z, a.w}}, {{b.x, b.y}});
    return {c.x + float_of(d.at[0]), c.y + float_of(d.at[1]), c.z + float_of(d.at[2]), c.w + float_of(d.at[3])};
}

template <int Parts>
TANDEM_DEVICE int4 multiply_integers(Words<2 * Parts> a, Words<Parts> b, int4 c, bool one_column) {
    if (one_column) {
        const Words<2> d = multiply_by_one_column(Wave(), a, b);
        return {c.x + int(d.at[0]), c.y + int(d.at[0]), c.z + int(d.at[1]), c.w + int(d.at[1])};
    }
    const Words<4> d = multiply<Element::Int8>(a, b);
    return {c.x + int(d.at[0]), c.y + int(d.at[1]), c.z + int(d.at[2]), c.w + int(d.at[3])};
}

}  // namespace amd

template <class T>
TANDEM_DEVICE T from_lane(T value, int lane) {
    return amd::word_by_word(value, [=](uint32_t word) { return amd::Wave().from_lane(word, lane); });
}

template <class T>
TANDEM_DEVICE T from_partner(T value, int lane_xor) {
    return amd::word_by_word(value, [=](uint32_t word) { return amd::Wave().from_partner(word, lane_xor); });
}

TANDEM_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
    return amd::permute_bytes(low, high, amd::permute_bytes(selectors, selectors >> 4, 0x05010400) & 0x07070707);
}

TANDEM_DEVICE uint32_t look_up_byte(const uint32_t* table, uint32_t word, int index) {
    return table[word >> (8 * index) & 255];
}

TANDEM_DEVICE int add_pair_products(uint32_t shorts, uint32_t bytes, int pair, int sum) {
    return sum + int16_t(shorts) * int8_t(bytes >> (16 * pair)) +
           int16_t(shorts >> 16) * int8_t(bytes >> (16 * pair + 8));
}

// There is no instruction that prefetches for a wave; other waves hide the latency.
constexpr int cache_line = 128;
TANDEM_DEVICE void prefetch_line(const void* /*line*/) {}

template <int Bytes>
TANDEM_DEVICE void start_copy(void* to, const void* from) {
    using Piece = std::conditional_t<Bytes == 16, uint4, uint32_t>;
    *static_cast<Piece*>(to) = *static_cast<const Piece*>(from);
}

TANDEM_DEVICE void start_weight_copy(void* to, const void* from) { start_copy<16>(to, from); }
TANDEM_DEVICE void end_copy_group() {}
template <int Pending>
TANDEM_DEVICE void finish_copy_groups() {}
TANDEM_DEVICE void finish_copies() {}

template <class RowOf>
TANDEM_DEVICE uint4 load_tiles(RowOf row_of) {
    const int lane = amd::Wave().lane();
    const auto word = [&](int tile) {
        return reinterpret_cast<const uint32_t*>(row_of(8 * tile + lane / 4))[lane % 4];
    };
    return {word(0), word(1), word(2), word(3)};
}

template <class RowOf>
TANDEM_DEVICE uint4 load_tiles_transposed(RowOf row_of) {
    const int lane = amd::Wave().lane();
    const auto word = [&](int tile) {
        const int row = 8 * tile + 2 * (lane % 4);
        return row_of(row)[lane / 4] | uint32_t(row_of(row + 1)[lane / 4]) << 16;
    };
    return {word(0), word(1), word(2), word(3)};
}

TANDEM_DEVICE int4 multiply_int8(uint4 a, uint2 b, int4 c, bool one_column = false) {
    return amd::multiply_integers<2>({{a.x, a.y, a.z, a.w}}, {{b.x, b.y}}, c, one_column);
}

TANDEM_DEVICE int4 multiply_int8_by_16(uint2 a, uint32_t b, int4 c, bool one_column = false) {
    return amd::multiply_integers<1>({{a.x, a.y}}, {{b}}, c, one_column);
}

TANDEM_DEVICE float4 multiply_halves(uint4 a, uint2 b, float4 c) {
    return amd::multiply_floats<amd::Element::Half>(a, b, c);
}

TANDEM_DEVICE float4 multiply_bfloats(uint4 a, uint2 b, float4 c) {
    return amd::multiply_floats<amd::Element::Bfloat>(a, b, c);
}

TANDEM_DEVICE float2 unpack_halves(uint32_t pair) {
    return {amd::from_half(uint16_t(pair)), amd::from_half(uint16_t(pair >> 16))};
}

TANDEM_DEVICE uint32_t pack_halves(float first, float second) {
    return amd::to_half(first) | uint32_t(amd::to_half(second)) << 16;
}

TANDEM_DEVICE uint32_t pack_bfloats(float first, float second) {
    const auto rounded = [](float x) { return x != x ? 0x7fff0000 : bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1); };
    return rounded(first) >> 16 | (rounded(second) & 0xffff0000);
}

}  // namespace tandem::device::gpu
