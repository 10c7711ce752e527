// GEMV for the IQ types that have a grid and one input row, on 256-bit x86 vectors. That is most of the experts' work
// in decode. A segment's value is (float(I) · scale) · input scale, and the result is 0 plus each segment's value,
// ascending, as docs/arithmetic.md fixes it.
//
// No byte shuffle here reaches a grid's entries, so each is a scalar load, and those loads set the speed. They can put
// an entry in any lane, so a vector holds codes of one weight row, and only the integer sums are transposed. Signs are
// applied to the input.
#pragma once

#include "ops/core/cpu/kernels/grid_segments.h"
#include "ops/core/cpu/kernels/lane_sums.h"
#include "ops/core/cpu/kernels/output_tile.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

class GridRow {
public:
    static constexpr auto types =
#ifdef TANDEM_KERNELS_AVX_VNNI
        // Without GFNI for its signs, this type is faster through unpack_iq2_nibbles.h.
        quant::TypeList<quant::IQ2_XXS>{} +
#endif
        OtherGridTypes{};

    template <class T>
    static void multiply(const ProductJob& job, Range outputs, Workspace& workspace) {
        const int segments = job.inputs / segment_width;
        Memory& memory = memory_of<Memory>(workspace);
        for (int segment = 0; segment < segments && workspace.packed_job != job.serial; ++segment)
            pack<T>(job, segment, memory.inputs[segment]);
        workspace.packed_job = job.serial;
        stream<T>(job, outputs, memory);
    }

private:
    // The weights are read in address order. Prefetching a page ahead starts the hardware prefetcher on each page.
    static constexpr size_t lead = 4096;

    // One segment of the input.
    struct Input {
        __m256i codes[8];  // in the order of GridSegment::codes
        __m256i sums[2];   // of the even and the odd octets, as shorts. Only types without signs have them
        float scale;
    };

    // One segment of 16 weight rows.
    struct Partial {
        __m256i sums[lanes];  // the words of each add up to its row's integer I
        uint16_t scales[lanes];
    };
    struct Memory {
        Input inputs[max_product_inputs / segment_width];
        Partial partials[max_product_inputs / segment_width];
    };

    template <class T>
    static constexpr bool has_signs = requires(GridSegment<T> weights) {
        weights.signs;
    };

    template <class T>
    static void pack(const ProductJob& job, int segment, Input& packed) {
        const size_t first = job.input_offset(0) + size_t(segment) * segment_width;
        const int8_t* codes = job.input.by_256.codes + first;
        for (size_t octet = 0; octet < segment_width / 8; ++octet)
            packed.codes[octet % 8][octet / 8] = read_unaligned<int64_t>(codes + 8 * octet);
        packed.scale = job.input.by_256.scales[first / segment_width];
        if constexpr (!has_signs<T>) {
            int16_t sums[2][segment_width / 16] = {};
            for (size_t octet = 0; octet < segment_width / 8; ++octet)
                for (size_t j = 0; j < 8; ++j) sums[octet % 2][octet / 2] += codes[8 * octet + j];
            memcpy(packed.sums, sums, sizeof sums);
        }
    }

    // Gives eight words that add up to the segment's integer I.
    template <class T>
    TANDEM_PORTABLE static __m256i products_of(const GridSegment<T>& weights, const Input& input) {
        const auto signed_input = [&](int v) __attribute__((always_inline)) {
            if constexpr (has_signs<T>) return _mm256_sign_epi8(input.codes[v], weights.signs.of(v));
            return input.codes[v];
        };
        NativeWords sum{};
        if constexpr (T::group == 32 && !native::splits_small_sums) {
            // With VNNI it is cheaper to sum whole groups in words. A 64-bit lane has one group in each of these.
            NativeWords groups[2] = {};
#pragma GCC unroll 8
            for (int v = 0; v < 8; ++v)
                groups[v / 4] = native::add_byte_products<false>(groups[v / 4], NativeWords(weights.codes(v)),
                                                                 NativeWords(signed_input(v)));
            sum = sums_of_pairs(groups[0], groups[1]) * (NativeWords(weights.scales) >> 16);
        } else {
#pragma GCC unroll 4
            for (int v = 0; v < 8; v += 2) {
                // Octets v and v + 1 share a scale, and four products of at most 62 · 127 fit a short.
                const __m256i four = _mm256_add_epi16(_mm256_maddubs_epi16(weights.codes(v), signed_input(v)),
                                                      _mm256_maddubs_epi16(weights.codes(v + 1), signed_input(v + 1)));
                const __m256i scales = shuffle_in_lanes(weights.scales, 0x0100010001000100 + v * 0x0101010101010101U);
                sum = native::add_short_products(sum, NativeWords(four), NativeWords(scales));
            }
        }
        if constexpr (!has_signs<T>)
            for (int odd = 0; odd < 2; ++odd)
                sum = native::add_short_products(sum, NativeWords(weights.offsets[odd]), NativeWords(input.sums[odd]));
        return __m256i(sum);
    }

    // In each 64-bit lane, the low word is the sum of `a`'s two and the high word that of `b`'s.
    TANDEM_PORTABLE static NativeWords sums_of_pairs(NativeWords a, NativeWords b) {
        const __m256i kept = _mm256_blend_epi32(__m256i(a), __m256i(b), 0xaa);
        const __m256i crossed = _mm256_blend_epi32(__m256i(b), __m256i(a), 0xaa);
        return NativeWords(_mm256_add_epi32(kept, _mm256_shuffle_epi32(crossed, 0xb1)));
    }

    template <class T>
    [[gnu::noinline]] static void stream(const ProductJob& job, Range outputs, Memory& memory) {
        const size_t segments = job.inputs / segment_width, row_bytes = segments * T::bytes;
        const ByteValueGrids& grids = byte_value_grids();
        const uint8_t* block = reinterpret_cast<const uint8_t*>(job.weights) + outputs.begin * row_bytes;
        const uint8_t* last = block + outputs.size() * row_bytes - T::bytes;
        // Indices are joined some blocks early, since a load soon after their store would wait for it.
        constexpr size_t early = 2;
        JoinedIndices ring[2 * early];
        const auto join = [&](const uint8_t* from, size_t place) __attribute__((always_inline)) {
            GridSegment<T>::join_indices(smaller(from, last), ring[place]);
        };
        for (size_t i = 0; i < early; ++i) join(block + i * T::bytes, i);
        size_t turn = 0;
        for (int output = outputs.begin; output < outputs.end; output += lanes) {
            const int count = smaller(lanes, outputs.end - output);
            for (int row = 0; row < count; ++row) {
#pragma GCC unroll 1
                for (size_t segment = 0; segment < segments; ++segment, block += T::bytes) {
                    prefetch(block + lead, 1);
                    join(block + early * T::bytes, turn ^ early);
                    const GridSegment<T> weights{{grids, block, ring[turn]}};
                    turn = (turn + 1) % (2 * early);
                    memory.partials[segment].sums[row] = products_of(weights, memory.inputs[segment]);
                    memory.partials[segment].scales[row] = weights.stored_scale();
                }
            }
            Floats total{};
            for (size_t segment = 0; segment < segments; ++segment)
                total = total + values_of(memory.partials[segment], GridSegment<T>::factor, memory.inputs[segment]);
            store_outputs(job.out_row(0) + output, total, count);
        }
    }

    TANDEM_PORTABLE static Floats values_of(const Partial& partial, float factor, const Input& input) {
        Words whole;
#pragma GCC unroll 2
        for (size_t p = 0; p < parts; ++p)
            whole.part[p] = NativeWords(sums_of_lanes([&](size_t i) { return partial.sums[p * native::width + i]; }));
        return integers_to_floats(whole) * (load_halves(partial.scales) * all_floats(factor)) * all_floats(input.scale);
    }
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
