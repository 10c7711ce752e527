// GEMV for IQ2_XXS weights and one input row on AVX-512, which is most of the experts' work in decode of a 2-bit file.
// The arithmetic is that of quantised_sums.h.
//
// A lane is a group here, not a row: a vector is two segments of one row, as they lie in the file. That saves
// transposing the weights, and only the groups' integer sums are transposed, as they are added.
#pragma once

#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/quantised_sums.h"

namespace tandem::ops::cpu::avx512 {

class Iq2Row {
    using U = Unpacker<quant::IQ2_XXS>;
    static constexpr size_t pair_bytes = 2 * U::segment_bytes;

public:
    // Two segments of the input, with a group in each lane.
    struct alignas(cache_line) InputPair {
        int8_t codes[U::group_words][lanes][4];
        int32_t starts[lanes];
        float scales[2];
    };

    static bool takes(const ProductJob& job) {
        return job.rows == 1 && job.inputs % (2 * segment_width) == 0 && job.outputs % lanes == 0;
    }

    static void pack(const ProductJob& job, InputPair* pairs) {
        for (int segment = 0; segment < job.inputs / segment_width; ++segment) {
            InputSegment input;
            pack_input<U>(job, 0, segment, input);
            InputPair& pair = pairs[segment / 2];
            const int first_lane = segment % 2 * U::groups;
            for (int i = 0; i < U::group_words; ++i)
                for (int g = 0; g < U::groups; ++g)
                    memcpy(pair.codes[i][first_lane + g], input.codes[g * U::group_words + i], 4);
            memcpy(pair.starts + first_lane, input.starts, segment_spans * sizeof(int32_t));
            pair.scales[segment % 2] = input.scales[0];
        }
    }

    // Prefetches the next strip of 16 rows as two streams, while it multiplies the present one.
    [[gnu::noinline]] static void multiply(const ProductJob& job, Range outputs, const InputPair* inputs) {
        const int pairs = job.inputs / (2 * segment_width);
        const size_t row_bytes = pairs * pair_bytes;
        const U unpacker;
        for (int output = outputs.begin; output < outputs.end; output += lanes) {
            const uint8_t* strip = reinterpret_cast<const uint8_t*>(job.weights) + output * row_bytes;
            const uint8_t* ahead = strip + lanes * row_bytes;
            Floats total{};
            for (int pair = 0; pair < pairs; ++pair) {
                alignas(cache_line) uint16_t scales[2][lanes];
                __m512i fours[4];
#pragma GCC unroll 1
                for (int four = 0; four < 4; ++four, ahead += 2 * pair_bytes) {
                    __m512i sums[4];
#pragma GCC unroll 4
                    for (int i = 0; i < 4; ++i) {
                        const uint8_t* blocks = strip + (4 * four + i) * row_bytes + pair * pair_bytes;
                        for (int half = 0; half < 2; ++half)
                            scales[half][4 * four + i] = read_unaligned<uint16_t>(blocks + half * U::segment_bytes);
                        sums[i] = sums_of_groups(unpacker, blocks, inputs[pair]);
                        prefetch(ahead + i % 2 * (lanes / 2) * row_bytes + i / 2 * pair_bytes, pair_bytes);
                    }
                    fours[four] = add_within_quarters(sums);
                }
                const __m512i early = add_quarters(fours[0], fours[1]), late = add_quarters(fours[2], fours[3]);
                const __m512i whole[2] = {_mm512_shuffle_i32x4(early, late, 0x88),
                                          _mm512_shuffle_i32x4(early, late, 0xdd)};
                for (int half = 0; half < 2; ++half)
                    total = total + integers_to_floats({native::Words(whole[half])}) *
                                        U::block_scale(load_halves(scales[half])) *
                                        all_floats(inputs[pair].scales[half]);
            }
            store(job.out_row(0) + output, total);
        }
    }

private:
    struct Sink {
        const InputPair& input;
        Words sum;

        TANDEM_PORTABLE void take(int /*g*/, int i, const Words& codes) {
            sum = add_byte_products<false>(sum, codes, load_words(input.codes[i]));
        }
        TANDEM_PORTABLE void finish(int /*g*/, const Words& scale) { sum = sum * scale; }
    };

    TANDEM_PORTABLE static __m512i sums_of_groups(const U& unpacker, const uint8_t* blocks, const InputPair& input) {
        constexpr native::Words evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
        const __m512i first = native::settled(_mm512_loadu_si512(blocks + 2));
        const __m512i second = native::settled(_mm512_loadu_si512(blocks + U::segment_bytes + 2));
        Sink sink{input, load_words(input.starts)};
        unpacker.unpack_group(0, {native::Words(_mm512_permutex2var_epi32(first, __m512i(evens), second))},
                              {native::Words(_mm512_permutex2var_epi32(first, __m512i(evens + 1), second))}, sink);
        return __m512i(sink.sum.part[0]);
    }

    // Lane i of each quarter is the sum of that quarter of vector i.
    TANDEM_PORTABLE static __m512i add_within_quarters(const __m512i (&vectors)[4]) {
        __m512i twos[2];
        for (size_t i = 0; i < 2; ++i)
            twos[i] = _mm512_add_epi32(_mm512_unpacklo_epi32(vectors[2 * i], vectors[2 * i + 1]),
                                       _mm512_unpackhi_epi32(vectors[2 * i], vectors[2 * i + 1]));
        return _mm512_add_epi32(_mm512_unpacklo_epi64(twos[0], twos[1]), _mm512_unpackhi_epi64(twos[0], twos[1]));
    }

    // The sums of adjacent quarters of `a`, then of `b`.
    TANDEM_PORTABLE static __m512i add_quarters(__m512i a, __m512i b) {
        return _mm512_add_epi32(_mm512_shuffle_i32x4(a, b, 0x88), _mm512_shuffle_i32x4(a, b, 0xdd));
    }
};

}  // namespace tandem::ops::cpu::avx512
