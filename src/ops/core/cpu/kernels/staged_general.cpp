// The unpackers of quant::GeneralTypes. They restate the descriptions for 16 rows at once, in loops that are not
// unrolled: slower than a type's own unpacker, but quick to compile.
//
// For a block that begins at `b`, Lanewise<T> gives the codes of quad q, or of both quads of an octet, plus
// native::signed_bias, and the whole scale of half h.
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

TANDEM_PORTABLE Floats odd_scale(const Words& n) { return integers_to_floats((n << 1) | all_words(1)); }
TANDEM_PORTABLE Floats centred_scale(const Words& low, const Words& high) {
    return integers_to_floats((low | (high << 4)) + all_words(uint32_t(-32)));
}

struct CodePair {
    Words first, second;
};

// `entry` is one of StagedGrids, and `upper` says in its low eight bits which weights take the levels from the ninth.
template <class Levels>
TANDEM_PORTABLE CodePair grid_levels(const Words& entry, const Words& upper) {
    return {general_levels<Levels>(entry | (fields_from<1>(upper, 0) << 3)),
            general_levels<Levels>((entry >> 4) | (fields_from<1>(upper, 4) << 3))};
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

template <>
struct Lanewise<quant::Q3_K> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) {
        const Words low = b.fields(32 + 32 * (q / 32) + 4 * (q % 8), 2 * (q / 8 % 4), 2);
        return general_levels<quant::Levels<0x03020100fffefdfc>>(low | (b.fields(4 * (q % 8), q / 8, 1) << 2));
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        return b.half(108) * centred_scale(b.bits(96 + h % 8, h / 8 * 4, 4), b.bits(104 + h % 4, h / 4 * 2, 2));
    }
};

template <>
struct Lanewise<quant::Q5_K> {
    TANDEM_PORTABLE static Words quad(Place b, unsigned q) {
        const Words low = b.fields(48 + 32 * (q / 16) + 4 * (q % 8), 4 * (q / 8 % 2), 4);
        return (low | (b.fields(16 + 4 * (q % 8), q / 8, 1) << 4)) ^ signed_flip;
    }
    // The scale of group g, or with `second` its offset.
    TANDEM_PORTABLE static Floats six_bits(Place b, unsigned g, unsigned second) {
        const unsigned at = 4 + 4 * second + g % 4;
        return b.half(2 * second) *
               integers_to_floats(g < 4 ? b.bits(at, 0, 6) : b.bits(8 + g, 4 * second, 4) | (b.bits(at, 6, 2) << 4));
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) { return six_bits(b, h / 2, 0); }
    TANDEM_PORTABLE static Floats offset(Place b, unsigned h) { return six_bits(b, h / 2, 1); }
};

// The levels are -7, 1 and 9 eighths, or two eighths less from the ninth level on.
using Iq1Levels = quant::Levels<0x0901f9, 0x07fff7>;

TANDEM_PORTABLE CodePair iq1_octet(const StagedGrids& grids, const Words& low, const Words& high, const Words& down) {
    const Words entry = look_up_words(grids.iq1, low | (high << 8)) | (pick_bytes(down, 0) * all_words(0x88));
    return {general_levels<Iq1Levels>(entry), general_levels<Iq1Levels>(entry >> 4)};
}

template <>
struct Lanewise<quant::IQ1_S> {
    TANDEM_PORTABLE static CodePair octet(const StagedGrids& grids, Place b, unsigned o) {
        const unsigned group = 34 + 2 * (o / 4);
        return iq1_octet(grids, b.byte(2 + o), b.bits(group, 3 * (o % 4), 3), b.bits(group, 15, 1));
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        return b.half(0) * all_floats(0.125F) * odd_scale(b.bits(34 + h / 2 * 2, 12, 3));
    }
};

template <>
struct Lanewise<quant::IQ1_M> {
    TANDEM_PORTABLE static CodePair octet(const StagedGrids& grids, Place b, unsigned o) {
        return iq1_octet(grids, b.byte(o), b.bits(32, 4 * o, 3), b.bits(32, 4 * o + 3, 1));
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        const Words whole =
            b.bits(49, 4, 4) | (b.bits(51, 4, 4) << 4) | (b.bits(53, 4, 4) << 8) | (b.bits(55, 4, 4) << 12);
        return halves_to_floats(whole) * all_floats(0.125F) * odd_scale(b.bits(48 + h / 4 * 2, 3 * (h % 4), 3));
    }
};

template <>
struct Lanewise<quant::IQ2_XS> {
    TANDEM_PORTABLE static CodePair octet(const StagedGrids& grids, Place b, unsigned o) {
        const Words seven = b.bits(2 + 2 * o, 9, 7);
        const Words signs = seven | look_up(grids.parities, seven ^ (seven >> 4));
        return grid_levels<SignedLevels<quant::IQ2_XXS::levels>>(look_up_words(grids.iq2_xs, b.bits(2 + 2 * o, 0, 9)),
                                                                 signs);
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        return b.half(0) * all_floats(0.125F) * odd_scale(b.bits(66, 4 * h, 4));
    }
};

template <>
struct Lanewise<quant::IQ3_S> {
    TANDEM_PORTABLE static CodePair octet(const StagedGrids& grids, Place b, unsigned o) {
        const Words first = look_up_words(grids.iq3_s, b.byte(2 + 2 * o) | (b.bits(66, 2 * o, 1) << 8));
        const Words second = look_up_words(grids.iq3_s, b.byte(3 + 2 * o) | (b.bits(66, 2 * o + 1, 1) << 8));
        return grid_levels<SignedLevels<0x0f0d0b0907050301>>(first | (second << 4), b.byte(74 + o));
    }
    TANDEM_PORTABLE static Floats scale(Place b, unsigned h) {
        return b.half(0) * odd_scale(b.bits(106, h / 2 * 4, 4));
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
    Words words[divide_up(bytes, 4)];
    if constexpr (bytes % 4 != 0) {
        transpose_words(blocks, bytes - 16, 4, words);
        words[bytes / 4] = words[3] >> 16;
    }
    transpose_words(blocks, 0, bytes / 4, words);
    const auto block_of = [&](unsigned j) { return Place{words, j / T::weights * T::bytes}; };

    if constexpr (requires { &L::octet; }) {
        const StagedGrids& grids = staged_grids();
#pragma GCC unroll 1
        for (unsigned o = 0; o < segment_width / 8; ++o) {
            const CodePair codes = L::octet(grids, block_of(0), o);
            store(out.codes[2 * o], codes.first);
            store(out.codes[2 * o + 1], codes.second);
        }
    } else {
#pragma GCC unroll 1
        for (unsigned q = 0; q < segment_words; ++q)
            store(out.codes[q], L::quad(block_of(4 * q), q % (T::weights / 4)));
    }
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
