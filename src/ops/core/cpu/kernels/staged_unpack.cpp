// The unpackers of the published files' types that have no grid, for the layouts of formats/quant/types.h.
#include "ops/core/cpu/kernels/transposed.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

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

// Codes of two or three bits, with fixed levels or codebooks. Two blocks are a whole number of words.
template <class T>
void unpack_small_codes(const ProductJob& job, Blocks blocks, StagedSegment& out) {
    Words words[2 * T::bytes];
    transpose_words(blocks, 0, 2 * T::bytes, words);
    // Scales and octets of codes are first gathered into arrays, so that the loop over groups needs no byte offsets.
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
        Words codebook{};  // all ones for the second
        if constexpr (T::has_codebooks) {
            codebook = ((scale_bytes[g] >> 7) ^ ~0U) + all_words(1);
            const uint32_t first_unit = bits_of(job.codebooks->units[0]),
                           second_unit = bits_of(job.codebooks->units[1]);
            const Floats units = bits_as_floats((codebook & (first_unit ^ second_unit)) ^ first_unit);
            store(out.group_scales[g], scales_of<T>(scale_bytes[g] & 0x7f) * units);
        } else {
            store(out.group_scales[g], scales_of<T>(scale_bytes[g]));
        }
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const Words indices = fields_from<T::bits>(octets[2 * g + i / 2], 4 * T::bits * (i % 2));
            if constexpr (T::has_codebooks) {
                const auto digits = [&](const void* both_codebooks) {
                    return look_up(static_cast<const uint8_t*>(both_codebooks), indices | (codebook & (8 * each_byte)));
                };
                store(out.codes[8 * g + i], digits(job.codebooks->high) ^ signed_flip);
                store(out.codes[8 * g + 4 + i], digits(job.codebooks->low) ^ signed_flip);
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

}  // namespace

StagedType staged_type(gguf::TensorType type) {
    switch (type) {
        using enum gguf::TensorType;
        case MXFP4: return staged_as<quant::MXFP4>(Staging::Of32, unpack_nibbles<quant::MXFP4>);
        case ROCMFP4_FAST: return staged_as<quant::ROCMFP4_FAST>(Staging::Of32, unpack_nibbles<quant::ROCMFP4_FAST>);
        case ROCMFP3: return staged_as<quant::ROCMFP3>(Staging::Of16, unpack_small_codes<quant::ROCMFP3>);
        case ROCMFP2: return staged_as<quant::ROCMFP2>(Staging::Of16, unpack_small_codes<quant::ROCMFP2>);
        case ROCMFP3_MIX:
            return staged_as<quant::ROCMFP3_MIX>(Staging::Codebooks, unpack_small_codes<quant::ROCMFP3_MIX>);
        case ROCMFP2_MIX:
            return staged_as<quant::ROCMFP2_MIX>(Staging::Codebooks, unpack_small_codes<quant::ROCMFP2_MIX>);
        case Q6_K: return staged_as<quant::Q6_K>(Staging::SegmentBy16, unpack_q6_k);
        default: return grid_type(type);
    }
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
