// Helpers for the unpackers of staged.h. Each unpacker first transposes its 16 rows' bytes, so that a row is a lane,
// and then works on all of them at once.
#pragma once

#include "ops/core/cpu/kernels/staged.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

using quant::each_byte;

constexpr uint32_t signed_flip = each_byte * native::signed_bias;

// Transposes `count` words of each row, at least four, from byte `offset`. Nothing beyond them is read.
[[gnu::noinline]] inline void transpose_words(Blocks blocks, int offset, int count, Words* words) {
    for (int at = 0; at < count; at += 4) {
        const int first = smaller(at, count - 4);
        blocks.load(offset + 4 * first, words + first);
    }
}

// Gives the word that starts at any byte of the transposed rows. Only its first `needed` bytes are valid.
TANDEM_PORTABLE Words bytes_from(const Words* words, unsigned byte, unsigned needed) {
    const int skipped = int(byte % 4);
    const Words low = words[byte / 4] >> (8 * skipped);
    return skipped + needed <= 4 ? low : low | (words[byte / 4 + 1] << (32 - 8 * skipped));
}

// Extracts four fields of `Bits` bits from bit `first`, one in each byte. W is Words or a part of one.
template <int Bits, class W>
TANDEM_PORTABLE W fields_from(const W& words, int first) {
    constexpr uint32_t one = (1U << Bits) - 1;
#ifdef TANDEM_KERNELS_AVX512
    const uint64_t starts = first * each_byte + Bits * 0x03020100U;
    const __m512i control = _mm512_set1_epi64(int64_t(starts | (starts + 32 * each_byte) << 32));
    return Words{native::Words(_mm512_multishift_epi64_epi8(control, __m512i(words.part[0])))} & (one * each_byte);
#else
    constexpr uint32_t two = (1U << (2 * Bits)) - 1;
    const W four = words >> first;
    const W twos = (four & two) | ((four << (16 - 2 * Bits)) & (two << 16));
    if constexpr (Bits <= 4) return (twos | (twos << (8 - Bits))) & (one * each_byte);
    return (twos & (one * 0x00010001U)) | ((twos << (8 - Bits)) & (one * 0x01000100U));
#endif
}

struct LevelTable {
    uint8_t codes[16];
};

template <class Levels, int Bias = staged_bias>
constexpr LevelTable biased_levels = [] {
    LevelTable table{};
    for (int i = 0; i < 16; ++i)
        table.codes[i] = uint8_t(((i < 8 ? Levels::low : Levels::high) >> (8 * (i % 8))) + Bias);
    return table;
}();

// The first eight levels are the magnitudes, none of which may be 0, and the last eight are their negatives.
template <uint64_t Magnitudes>
using SignedLevels = quant::Levels<Magnitudes, 0x0101010101010100 - Magnitudes>;

// Computes T::scale_of in each lane. A ROCmFPX scale's bits are those of a binary16 that is 128 times smaller.
template <class T>
TANDEM_PORTABLE Floats scales_of(const Words& bytes) {
    if constexpr (T::type == gguf::TensorType::MXFP4)
        return larger(bits_as_floats((bytes + all_words(~0U)) << 23), bits_as_floats((bytes + all_words(1)) << 21));
    const Words valid = (bytes + all_words(uint32_t(-0x7f))) >> 8;
    return halves_to_floats((bytes & valid) << 7) * all_floats(128);
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
