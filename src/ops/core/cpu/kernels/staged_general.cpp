// The unpackers of quant::GeneralTypes. They restate the descriptions for 16 rows at once, in loops that are not
// unrolled: slower than a type's own unpacker, but quick to compile.
//
// For a block that begins at `b`, Lanewise<T> gives the codes of quad q plus native::signed_bias, and the
// whole scale of half h.
#include "ops/core/cpu/kernels/transposed.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

// A place in the transposed bytes.
struct Place {
    const Words* words;
    unsigned offset;

    [[nodiscard]] TANDEM_PORTABLE Words word(unsigned at) const { return bytes_from(words, offset + at, 4); }
    // Gives `count` bits from bit `first` of the bytes at `at`. They must lie within one word of the rows.
    [[nodiscard]] TANDEM_PORTABLE Words bits(unsigned at, unsigned first, unsigned count) const {
        const unsigned bit = 8 * (offset + at) + first;
        return (words[bit / 32] >> int(bit % 32)) & ((1U << count) - 1);
    }
    [[nodiscard]] TANDEM_PORTABLE Words byte(unsigned at) const { return bits(at, 0, 8); }
    [[nodiscard]] TANDEM_PORTABLE Floats half(unsigned at) const { return halves_to_floats(bits(at, 0, 16)); }
    // Computes quant::fields_at in each lane.
    [[nodiscard]] TANDEM_PORTABLE Words fields(unsigned at, unsigned shift, unsigned count) const {
        return (word(at) >> int(shift)) & (((1U << count) - 1) * each_byte);
    }
};

template <class Levels>
TANDEM_PORTABLE Words general_levels(const Words& indices) {
    return look_up(biased_levels<Levels, native::signed_bias>.codes, indices);
}

template <class Levels>
TANDEM_PORTABLE Words split_levels(Place b, unsigned at, unsigned q) {
    return general_levels<Levels>(b.word(at + 4 * (q % 4)) >> int(4 * (q / 4)));
}

TANDEM_PORTABLE Floats centred_scale(const Words& low, const Words& high) {
    return integers_to_floats((low | (high << 4)) + all_words(uint32_t(-32)));
}

template <class T>
struct Lanewise;

template <class Levels>
struct HalfScaledNibbles {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) { return split_levels<Levels>(b, 2, q); }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned /*h*/) { return b.half(0); }
};

template <>
struct Lanewise<quant::Q4_0> : HalfScaledNibbles<quant::Levels<0xfffefdfcfbfaf9f8, 0x0706050403020100>> {};
template <>
struct Lanewise<quant::IQ4_NL> : HalfScaledNibbles<quant::Iq4Levels> {};

// Computes quant::five_bit_codes in each lane.
TANDEM_PORTABLE Words five_bit_fields(Place b, unsigned at, unsigned q) {
    return b.fields(at + 4 + 4 * (q % 4), 4 * (q / 4), 4) | (fields_from<1>(b.bits(at, 4 * q, 4), 0) << 4);
}

// A stored code is 16 too large. Adding 112 makes that 128, with no carry out of its byte.
template <>
struct Lanewise<quant::Q5_0> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) {
        return (five_bit_fields(b, 2, q) + all_words(112 * each_byte)) ^ (128 * each_byte ^ signed_flip);
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned /*h*/) { return b.half(0); }
};

struct HalfScaleAndMinimum {
    TANDEM_PORTABLE static Floats scale(Place b, unsigned /*h*/) { return b.half(0); }
    TANDEM_PORTABLE static Floats offset(Place b, unsigned /*h*/) { return -b.half(2); }
};

template <>
struct Lanewise<quant::Q4_1> : HalfScaleAndMinimum {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) {
        return b.fields(4 + 4 * (q % 4), 4 * (q / 4), 4) ^ signed_flip;
    }
};

template <>
struct Lanewise<quant::Q5_1> : HalfScaleAndMinimum {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) { return five_bit_fields(b, 4, q) ^ signed_flip; }
};

template <>
struct Lanewise<quant::IQ4_XS> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) {
        return split_levels<quant::Iq4Levels>(b, 8 + 16 * (q / 8), q % 8);
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        return b.half(0) * centred_scale(b.bits(4, h / 2 * 4, 4), b.bits(2, h / 2 * 2, 2));
    }
};

template <class T>
struct ByteScaled {
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        return scales_of<T>(b.byte(T::scales_at + (T::group == 16 ? h : 0)));
    }
};

template <>
struct Lanewise<quant::ROCMFP4> : ByteScaled<quant::ROCMFP4> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) { return split_levels<quant::RocmFp4Levels>(b, 0, q); }
};

// 128 plus a magnitude can be negated without a carry out of its byte.
template <>
struct Lanewise<quant::ROCMFP6> : ByteScaled<quant::ROCMFP6> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) {
        const Words stored = fields_from<6>(b.word(3 * q), 0), negative = (stored >> 5) & each_byte;
        const Words raised = (stored & (31 * each_byte)) ^ (128 * each_byte);
        return ((raised ^ (negative * all_words(255))) + negative) ^ (128 * each_byte ^ signed_flip);
    }
};

template <>
struct Lanewise<quant::ROCMFP8> : ByteScaled<quant::ROCMFP8> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) { return b.word(4 * q) ^ signed_flip; }
};

template <>
struct Lanewise<quant::ROCMFP2_AFFINE> : ByteScaled<quant::ROCMFP2_AFFINE> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) { return fields_from<2>(b.byte(q), 0) ^ signed_flip; }
    TANDEM_PORTABLE static Floats offset(Place b, unsigned /*h*/) { return scales_of<quant::ROCMFP2>(b.byte(9)); }
};

template <class T>
void unpack_lanewise(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    static_assert(T::sum == quant::Sum::Of16);
    using L = Lanewise<T>;
    constexpr int bytes = segment_width / T::weights * T::bytes;
    Words words[bytes / 4];
    static_assert(bytes % 4 == 0);
    transpose_words(blocks, 0, bytes / 4, words);
    const auto block_of = [&](unsigned j) { return Place{words, j / T::weights * T::bytes}; };

#pragma GCC unroll 1
    for (unsigned q = 0; q < segment_words; ++q) store(out.codes[q], L::quad(block_of(4 * q), q % (T::weights / 4)));
#pragma GCC unroll 1
    for (unsigned h = 0; h < 2 * segment_spans; ++h) {
        const unsigned in_block = h % (T::weights / 16);
        store(out.group_scales[h], L::scale(block_of(16 * h), in_block));
        Floats offset{};
        if constexpr (T::has_offset) offset = L::offset(block_of(16 * h), in_block);
        store(out.negated_offsets[h / 2], -offset);
    }
}

}  // namespace

StagedType general_type(gguf::TensorType type) {
    StagedType staged{};
    quant::with_type_among(quant::GeneralTypes{}, type,
                           [&]<class T>(T) { staged = staged_as<T>(Staging::General, unpack_lanewise<T>); });
    return staged;
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
