// The unpackers of staged.h, for the layouts of quant/types.h. Each first transposes its 16 rows' bytes, so that a row
// is a lane, and then works on all of them at once.
#include "backend/cpu/kernels/staged.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {
namespace {

using quant::each_byte;

constexpr uint32_t signed_flip = each_byte * native::signed_bias;

// `count` words of each row from byte `offset`, at least four. Nothing beyond them is read.
[[gnu::noinline]] void transpose_words(Blocks blocks, int offset, int count, Words* words) {
    for (int at = 0; at < count; at += 4) {
        const int first = smaller(at, count - 4);
        blocks.load(offset + 4 * first, words + first);
    }
}

// The word from any byte of transposed rows, of which the first `needed` bytes count.
TANDEM_PORTABLE Words bytes_from(const Words* words, int byte, int needed) {
    const int skipped = byte % 4;
    const Words low = words[byte / 4] >> (8 * skipped);
    return skipped + needed <= 4 ? low : low | (words[byte / 4 + 1] << (32 - 8 * skipped));
}

// Four fields of `Bits` bits from bit `first`, one in each byte.
template <int Bits>
TANDEM_PORTABLE Words fields_from(const Words& words, int first) {
    constexpr uint32_t one = (1U << Bits) - 1;
#ifdef TANDEM_KERNELS_AVX512
    const uint64_t starts = first * each_byte + Bits * 0x03020100U;
    const __m512i control = _mm512_set1_epi64(int64_t(starts | (starts + 32 * each_byte) << 32));
    return Words{native::Words(_mm512_multishift_epi64_epi8(control, __m512i(words.part[0])))} & (one * each_byte);
#else
    const Words four = (words >> first) & ((1U << (4 * Bits)) - 1);
    const Words twos = (four | (four << (16 - 2 * Bits))) & (((1U << (2 * Bits)) - 1) * 0x00010001U);
    return (twos | (twos << (8 - Bits))) & (one * each_byte);
#endif
}

struct LevelTable {
    uint8_t codes[16];
};

template <class Levels>
constexpr LevelTable biased_levels = [] {
    LevelTable table{};
    for (int i = 0; i < 16; ++i)
        table.codes[i] = uint8_t(((i < 8 ? Levels::low : Levels::high) >> (8 * (i % 8))) + staged_bias);
    return table;
}();

// As scale_of of the types. A ROCmFPX scale's bits are those of a binary16 that is 128 times smaller.
template <class T>
TANDEM_PORTABLE Floats scales_of(const Words& bytes) {
    if constexpr (T::type == gguf::TensorType::MXFP4)
        return larger(bits_as_floats((bytes + all_words(~0U)) << 23), bits_as_floats((bytes + all_words(1)) << 21));
    const Words valid = (bytes + all_words(uint32_t(-0x7f))) >> 8;
    return halves_to_floats((bytes & valid) << 7) * all_floats(128);
}

// Four blocks are a whole number of words.
template <class T>
void unpack_nibbles(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    const uint8_t* levels = biased_levels<typename T::Codes>.codes;
    Words words[2 * T::bytes];
    transpose_words(blocks, 0, 2 * T::bytes, words);
#pragma GCC unroll 1
    for (int first = 0; first < segment_spans; first += 4) {
        const Words* four = words + first / 4 * T::bytes;
#pragma GCC unroll 4
        for (int b = 0; b < 4; ++b) {
#pragma GCC unroll 1
            for (int i = 0; i < 4; ++i) {
                const Words nibbles = bytes_from(four + i, b * T::bytes + T::codes_at, 4);
                store(out.codes[8 * (first + b) + i], look_up(levels, nibbles));
                store(out.codes[8 * (first + b) + i + 4], look_up(levels, nibbles >> 4));
            }
            store(out.group_scales[first + b], scales_of<T>(bytes_from(four, b * T::bytes + T::scales_at, 1) & 255));
        }
    }
}

// Codes of two or three bits, with fixed levels or books. Two blocks are a whole number of words.
template <class T>
void unpack_small_codes(const ProductJob& job, Blocks blocks, StagedSegment& out) {
    Words words[2 * T::bytes];
    transpose_words(blocks, 0, 2 * T::bytes, words);
    // The scales and the two halves of each group's codes, which then need no constants of their own.
    Words scale_bytes[2 * segment_spans], octets[4 * segment_spans];
#pragma GCC unroll 1
    for (int first = 0; first < segment_spans; first += 2) {
        const Words* two = words + first / 2 * (T::bytes / 2);
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i)
            octets[4 * first + i] = bytes_from(two, i / 4 * T::bytes + i % 4 * T::bits, T::bits);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i)
            scale_bytes[2 * first + i] = bytes_from(two, i / 2 * T::bytes + T::scales_at + i % 2, 1) & 255;
    }
#pragma GCC unroll 1
    for (int g = 0; g < 2 * segment_spans; ++g) {
        Words book{};  // all ones for the second
        if constexpr (T::has_books) {
            book = ((scale_bytes[g] >> 7) ^ ~0U) + all_words(1);
            const uint32_t first_unit = bits_of(job.books->units[0]), second_unit = bits_of(job.books->units[1]);
            const Floats units = bits_as_floats((book & (first_unit ^ second_unit)) ^ first_unit);
            store(out.group_scales[g], scales_of<T>(scale_bytes[g] & 0x7f) * units);
        } else {
            store(out.group_scales[g], scales_of<T>(scale_bytes[g]));
        }
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const Words indices = fields_from<T::bits>(octets[2 * g + i / 2], 4 * T::bits * (i % 2));
            if constexpr (T::has_books) {
                const auto digits = [&](const void* both_books) {
                    return look_up(static_cast<const uint8_t*>(both_books), indices | (book & (8 * each_byte)));
                };
                store(out.codes[8 * g + i], digits(job.books->high) ^ signed_flip);
                store(out.codes[8 * g + 4 + i], digits(job.books->low) ^ signed_flip);
            } else {
                store(out.codes[4 * g + i], look_up(biased_levels<typename T::Codes>.codes, indices));
            }
        }
    }
}

void unpack_q6_k(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    using T = quant::Q6_K;
    Words words[T::scale_at / 4], tail[4];
    transpose_words(blocks, 0, T::scale_at / 4, words);
    transpose_words(blocks, T::bytes - 16, 4, tail);
    store(out.scale, halves_to_floats(tail[3] >> 16));
#pragma GCC unroll 1
    for (int i = 0; i < 16; ++i) {
        const int half = i / 8, column = i % 8;
        const Words& high = words[32 + i];
#pragma GCC unroll 4
        for (int field = 0; field < 4; ++field) {
            const Words low = (words[16 * half + 8 * (field % 2) + column] >> (4 * (field / 2))) & (15 * each_byte);
            const Words stored = low | (((high >> (2 * field)) & (3 * each_byte)) << 4);
            store(out.codes[32 * half + 8 * field + column], stored + all_words((staged_bias - 32) * each_byte));
        }
        const Words scale = (words[T::group_scales_at / 4 + i / 4] >> (8 * (i % 4))) & 255;
        store(out.group_scales[i], (scale ^ 128) + all_words(uint32_t(-128)));
    }
}

// Replaces every index by its entry. Scalar loads, because many processors run a gather from microcode.
[[gnu::noinline]] void look_up_grid(const uint32_t* __restrict grid, uint32_t (*__restrict indices)[lanes], int count) {
#pragma GCC unroll 1
    for (int i = 0; i < count; ++i)
        for (uint32_t& index : indices[i]) index = grid[index];
}

// The IQ types begin with a scale, after which their bytes are whole words.
TANDEM_PORTABLE void transpose_iq(Blocks blocks, int bytes, float factor, Words* words, StagedSegment& out) {
    transpose_words(blocks, 0, 4, words);
    store(out.scale, halves_to_floats(words[0]) * all_floats(factor));
    transpose_words(blocks, 2, bytes / 4, words);
}

// Signs are applied as in unpack_iq2_nibbles.h.
void unpack_iq2_s(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    constexpr int octets = segment_width / 8;
    Words words[quant::IQ2_S::bytes / 4];
    transpose_iq(blocks, quant::IQ2_S::bytes, 0.125F, words, out);
    alignas(cache_line) uint32_t entries[octets][lanes];
#pragma GCC unroll 1
    for (int o = 0; o < octets; ++o)
        store(entries[o],
              ((words[o / 4] >> (8 * (o % 4))) & 255) | (((words[16 + o / 16] >> (2 * (o % 16))) & 3) << 8));
    look_up_grid(staged_grids().iq2_s, entries, octets);

    LevelTable levels;
    memcpy(levels.codes, iq2_nibble_tables().codes, sizeof levels.codes);
    for (uint8_t& code : levels.codes) code += staged_bias - iq2_bias;
#pragma GCC unroll 1
    for (int o = 0; o < octets; ++o) {
        const Words flips = pick_bytes(words[8 + o / 4] >> (8 * (o % 4)), 0) & 0x88442211;
        const Words nibbles = load_words(entries[o]) ^ flips;
        store(out.codes[2 * o], look_up(levels.codes, nibbles));
        store(out.codes[2 * o + 1], look_up(levels.codes, nibbles >> 4));
    }
#pragma GCC unroll 1
    for (int g = 0; g < octets / 2; ++g)
        store(out.group_scales[g], (((words[18 + g / 8] >> (4 * (g % 8))) & 15) << 1) | all_words(1));
}

void unpack_iq3_xxs(const ProductJob& /*job*/, Blocks blocks, StagedSegment& out) {
    constexpr uint64_t magnitudes = quant::IQ3_XXS::Magnitudes::low;
    const uint8_t* levels = biased_levels<quant::Levels<magnitudes, 0x0101010101010100 - magnitudes>>.codes;
    Words words[quant::IQ3_XXS::bytes / 4];
    transpose_iq(blocks, quant::IQ3_XXS::bytes, 0.25F, words, out);
#pragma GCC unroll 1
    for (int g = 0; g < 2 * segment_spans; ++g) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) store(out.codes[4 * g + i], (words[g] >> (8 * i)) & 255);
        store(out.group_scales[g], (words[16 + g / 2] >> 27) | all_words(1));
    }
    look_up_grid(staged_grids().iq3_xxs, out.codes, segment_words);

    const uint8_t* parities = iq2_nibble_tables().parities;
#pragma GCC unroll 1
    for (int span = 0; span < segment_spans; ++span) {
        const Words signs = with_eighth_signs(words[16 + span], parities);
#pragma GCC unroll 1
        for (int i = 0; i < 8; ++i) {
            uint32_t* codes = out.codes[8 * span + i];
            store(codes, look_up(levels, load_words(codes) | (fields_from<1>(signs, 4 * i) << 3)));
        }
    }
}

void unpack_any(const ProductJob& job, Blocks blocks, StagedSegment& out) {
    unpack_general(job.type, blocks.first, blocks.stride, signed_flip, out);
}

}  // namespace

StagedType staged_type(gguf::TensorType type) {
    switch (type) {
        using enum gguf::TensorType;
        case MXFP4: return {Staging::Of32, unpack_nibbles<quant::MXFP4>};
        case ROCMFP4_FAST: return {Staging::Of32, unpack_nibbles<quant::ROCMFP4_FAST>};
        case ROCMFP3: return {Staging::Of16, unpack_small_codes<quant::ROCMFP3>};
        case ROCMFP2: return {Staging::Of16, unpack_small_codes<quant::ROCMFP2>};
        case ROCMFP3_MIX: return {Staging::Books, unpack_small_codes<quant::ROCMFP3_MIX>};
        case ROCMFP2_MIX: return {Staging::Books, unpack_small_codes<quant::ROCMFP2_MIX>};
        case Q6_K: return {Staging::OfSegment, unpack_q6_k};
        case IQ2_S: return {Staging::OfSegment, unpack_iq2_s};
        case IQ3_XXS: return {Staging::OfSegment, unpack_iq3_xxs};
        default: return {Staging::General, unpack_any};
    }
}

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET
