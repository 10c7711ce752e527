// What the descriptions of all weight types share.
//
// For weight j of a block b of a quantised type T, with g = j / T::group:
//
//     weight = T::scale(b) · T::group_scale(b, g) · code − T::offset_scale(b) · T::group_offset(b, g)
//
// The second term exists only where T::has_offset. A type gives its int8 codes as T::code(b, j), or four at a time as
// the bytes of T::quad(b, j / 4). A mixed type has levels from codebooks in their place, and a float type has only
// T::value(row, j).
#pragma once

#include "base/portable.h"
#include "formats/gguf/tensor_type.h"
#include "formats/quant/half.h"

namespace tandem::quant {

using gguf::TensorType;

// The span of weights that one integer dot product covers; see docs/arithmetic.md. Activations are quantised in blocks
// of 256 for a whole segment, and otherwise of 32.
enum class Sum { OfSegment, Of32, Of16 };

template <TensorType Type>
struct Sized {
    static constexpr TensorType type = Type;
    static constexpr int weights = gguf::size_of(Type).block_weights;
    static constexpr int bytes = gguf::size_of(Type).block_bytes;
    static constexpr bool quantised = weights > 1;
    static constexpr bool has_codebooks = gguf::codebook_levels(Type) > 0;
};

template <TensorType Type, int Group, Sum Covers = Sum::Of16>
struct Quantised : Sized<Type> {
    static constexpr int group = Group;
    static constexpr Sum sum = Covers;
    static constexpr int input_block = Covers == Sum::OfSegment ? 256 : 32;
    static constexpr bool has_offset = false;
};

constexpr uint32_t each_byte = 0x01010101;

TANDEM_PORTABLE uint16_t short_at(const uint8_t* bytes) { return read_unaligned<uint16_t>(bytes); }
TANDEM_PORTABLE uint32_t word_at(const uint8_t* bytes) { return read_unaligned<uint32_t>(bytes); }
TANDEM_PORTABLE float half_at(const uint8_t* bytes) { return half_to_float(short_at(bytes)); }
// Returns nibble `index` of an array, where the low nibble of a byte comes first.
TANDEM_PORTABLE int nibble_at(const uint8_t* bytes, int index) { return (bytes[index / 2] >> (4 * (index % 2))) & 15; }

// Returns the field of `Bits` bits from bit `shift` of each of four bytes.
template <int Bits>
TANDEM_PORTABLE uint32_t fields_at(const uint8_t* bytes, int shift) {
    return (word_at(bytes) >> shift) & (((1U << Bits) - 1) * each_byte);
}

// Returns quad q, the codes 4q to 4q + 3, of 16 bytes whose low nibbles are weights 0 to 15, and whose high ones are
// the rest.
TANDEM_PORTABLE uint32_t split_nibbles(const uint8_t* bytes, int q) {
    return fields_at<4>(bytes + 4 * (q % 4), 4 * (q / 4));
}

// Returns the lowest four fields of `Bits` bits, one in each byte.
template <int Bits>
TANDEM_PORTABLE uint32_t spread_fields(uint32_t packed) {
    constexpr uint32_t two = (1U << (2 * Bits)) - 1, one = ((1U << Bits) - 1) * 0x00010001U;
    const uint32_t pairs = (packed & two) | ((packed >> (2 * Bits)) & two) << 16;
    return (pairs & one) | ((pairs >> Bits) & one) << 8;
}

// Subtracts byte by byte. Every byte must be below 128.
TANDEM_PORTABLE uint32_t subtract_bytes(uint32_t a, uint32_t b) { return ((a | 0x80808080U) - b) ^ 0x80808080U; }

// Negates each magnitude whose byte of `negative` is 1.
TANDEM_PORTABLE uint32_t with_signs(uint32_t magnitudes, uint32_t negative) {
    const uint32_t mask = negative * 255;
    return subtract_bytes(magnitudes & ~mask, magnitudes & mask);
}

// Up to 16 int8 levels, packed into two 64-bit words.
template <uint64_t Low, uint64_t High = 0>
struct Levels {
    static constexpr uint64_t low = Low, high = High;

    // Replaces each byte by the level that it indexes.
    TANDEM_PORTABLE static uint32_t of(uint32_t indices) {
        static constexpr uint64_t table[2] = {Low, High};
        const auto* levels = reinterpret_cast<const uint8_t*>(table);
        return levels[indices & 255] | levels[(indices >> 8) & 255] << 8 | levels[(indices >> 16) & 255] << 16 |
               uint32_t(levels[indices >> 24]) << 24;
    }
};

// Returns the code of weight j, whether the type defines `code` or `quad`.
template <class T>
TANDEM_PORTABLE int code_of(const uint8_t* block, int j) {
    if constexpr (requires { T::code(block, j); }) {
        return T::code(block, j);
    } else {
        return int8_t(T::quad(block, j / 4) >> (8 * (j % 4)));
    }
}

}  // namespace tandem::quant
