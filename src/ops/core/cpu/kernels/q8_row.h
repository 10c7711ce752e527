// GEMV for Q8_0 weights in the file's layout and one input row, on x86. The arithmetic is that of quantised_sums.h.
//
// The general kernel reads 16 rows side by side, which no hardware prefetcher follows. This one reads the weights in
// address order, and makes each block's term, float(Σ weight code · input code) · weight scale. Only the terms are
// transposed, to be added with an output in each lane. Memory limits the speed.
#pragma once

#include "ops/core/cpu/kernels/lane_sums.h"
#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/quantised_sums.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

class Q8Row {
public:
    static constexpr int max_segments = max_product_inputs / segment_width;
    struct Memory {
        InputSegment inputs[max_segments];
        float terms[max_segments][lanes][segment_spans];
    };

    [[gnu::noinline]] static void multiply(const ProductJob& job, Range outputs, Memory& memory) {
        const int segments = job.inputs / segment_width;
        const auto* weights =
            reinterpret_cast<const uint8_t*>(job.weights) + size_t(outputs.begin) * segments * U::segment_bytes;
        for (int output = outputs.begin; output < outputs.end; output += lanes) {
            const int count = smaller(lanes, outputs.end - output);
            for (int row = 0; row < count; ++row) {
                for (int segment = 0; segment < segments; ++segment, weights += U::segment_bytes) {
                    prefetch(weights + lead, 1);
                    _mm256_storeu_ps(memory.terms[segment][row], terms_of(weights, memory.inputs[segment]));
                }
            }
            Floats total{};
            for (int segment = 0; segment < segments; ++segment)
                total = total + add_terms(memory.terms[segment], memory.inputs[segment]);
            store_outputs(job.out_row(0) + output, total, count);
        }
    }

private:
    using U = Unpacker<quant::Q8_0>;

    // One line in four is prefetched, a page ahead. That starts the hardware prefetcher on each page, whereas
    // prefetching every line would replace it, and be slower.
    static constexpr size_t lead = 4096;

    // Eight partial sums of block g.
    TANDEM_PORTABLE static __m256i products_of(const uint8_t* blocks, const InputSegment& input, size_t g) {
        const auto weights = read_unaligned<__m256i>(blocks + g * U::Type::bytes + 2);
        const auto codes = read_unaligned<__m256i>(input.codes[g * U::group_words]);
#ifdef TANDEM_KERNELS_AVX512
        return _mm256_dpbusd_epi32(__m256i{}, weights ^ _mm256_set1_epi32(int(U::bias_bits)), codes);
#else
        return __m256i(native::add_byte_products<true>(native::Words{}, native::Words(weights) ^ U::bias_bits,
                                                       native::Words(codes)));
#endif
    }

    // The scales of blocks 0 to G. Block g starts at byte 34g, so its scale is short g of the 16 bytes from 32g.
    template <size_t G>
    TANDEM_PORTABLE static __m128i scales_up_to(const uint8_t* blocks) {
        const __m128i own = native::load_16_bytes(blocks + 32 * G);
        if constexpr (G > 0) return _mm_blend_epi16(scales_up_to<G - 1>(blocks), own, 1 << G);
        return own;
    }

    TANDEM_PORTABLE static __m256 terms_of(const uint8_t* blocks, const InputSegment& input) {
        __m256i sums =
            sums_of_lanes([&](size_t g) __attribute__((always_inline)) { return products_of(blocks, input, g); });
        if constexpr (U::bias != 0) sums = _mm256_add_epi32(sums, read_unaligned<__m256i>(input.starts));
        return _mm256_cvtepi32_ps(sums) * _mm256_cvtph_ps(scales_up_to<segment_spans - 1>(blocks));
    }

    TANDEM_PORTABLE static Floats add_terms(const float (&terms)[lanes][segment_spans], const InputSegment& input) {
        Floats value{};
#pragma GCC unroll 2
        for (int first = 0; first < segment_spans; first += 4) {
            Words columns[4];
            load_columns(reinterpret_cast<const uint8_t*>(&terms[0][first]), sizeof terms[0], columns);
#pragma GCC unroll 4
            for (int i = 0; i < 4; ++i)
                value = fma(bits_as_floats(columns[i]), all_floats(input.scales[first + i]), value);
        }
        return value;
    }
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
