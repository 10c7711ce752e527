// The GEMM tile of Q8_0 on AVX2. Its integer sums are those of quantised_sums.h, and its float steps are the same.
//
// Without VNNI, four signed bytes cost two multiplications and a transfer of signs, which all compete for the same
// execution units. Winograd's inner product needs one multiplication of shorts, and additions that run on other units:
//   w0·x0 + w1·x1 = (w0 + x1)(w1 + x0) − w0·w1 − x0·x1
// The last two terms are summed once for each block of weights, and once for each block of inputs.
#pragma once

#include "ops/core/cpu/kernels/byte_tile.h"

namespace tandem::ops::cpu::avx2 {

template <class U>
class WinogradTile {
public:
    // Of each four codes, the even two and the odd two as pairs of shorts.
    struct alignas(32) Input {
        uint32_t evens[segment_words], odds[segment_words];
        int32_t starts[segment_spans];  // −Σ x0·x1
        float scales[segment_spans];
    };

    static void pack(const ProductJob& job, int row, int segment, Input& packed) {
        const size_t first = job.input_offset(row) + size_t(segment) * segment_width;
        memcpy(packed.scales, job.input.by_32.scales + first / 32, sizeof packed.scales);
        alignas(cache_line) int32_t products[segment_words];
        for (size_t word = 0; word < segment_words; word += lanes) {
            const Words codes = load_words(job.input.by_32.codes + first + 4 * word);
            const Words evens = odd_bytes(codes << 8), odds = odd_bytes(codes);
            store(packed.evens + word, evens);
            store(packed.odds + word, odds);
            store(products + word, add_short_products({}, evens, odds));
        }
        for (int g = 0; g < segment_spans; ++g) {
            int32_t sum = 0;
            for (int i = 0; i < U::group_words; ++i) sum += products[g * U::group_words + i];
            packed.starts[g] = -sum;
        }
    }

    void unpack(const U& unpacker, Blocks blocks, int /*vector*/) {
        SegmentScales unused;
        Sink sink{*this, {}};
        unpacker.unpack(blocks, unused, sink);
    }

    [[gnu::noinline]] void add(const Input* inputs, Floats (*totals)[tile_vectors]) const {
        static_assert(tile_vectors == 1);
        Floats values[tile_rows] = {};
#pragma GCC unroll 1
        for (ptrdiff_t g = 0; g < segment_spans; ++g) {
            Words sums[tile_rows];
#pragma GCC unroll 4
            for (int row = 0; row < tile_rows; ++row) sums[row] = starts_[g] + all_words(inputs[row].starts[g]);
#pragma GCC unroll 8
            for (ptrdiff_t i = 0; i < U::group_words; ++i) {
                const ptrdiff_t word = g * U::group_words + i;
                const Words evens = settled(evens_[word]), odds = settled(odds_[word]);
#pragma GCC unroll 4
                for (int row = 0; row < tile_rows; ++row)
                    sums[row] = add_short_products(sums[row], add_shorts(evens, inputs[row].odds[word]),
                                                   add_shorts(odds, inputs[row].evens[word]));
            }
#pragma GCC unroll 4
            for (int row = 0; row < tile_rows; ++row)
                values[row] =
                    fma(integers_to_floats(sums[row]) * scales_[g], all_floats(inputs[row].scales[g]), values[row]);
        }
#pragma GCC unroll 4
        for (int row = 0; row < tile_rows; ++row) totals[row][0] = totals[row][0] + values[row];
    }

private:
    struct Sink {
        WinogradTile& tile;
        Words products;

        TANDEM_PORTABLE void take(int g, int i, const Words& codes) {
            const Words evens = odd_bytes(codes << 8), odds = odd_bytes(codes);
            store(&tile.evens_[g * U::group_words + i], evens);
            store(&tile.odds_[g * U::group_words + i], odds);
            products = add_short_products(i == 0 ? Words{} : products, evens, odds);
        }
        TANDEM_PORTABLE void finish(int g, const Words& scale) const {
            store(&tile.starts_[g], (products ^ ~0U) + all_words(1));
            store(&tile.scales_[g], scale);
        }
    };

    // The high byte of each short, with its sign extended.
    TANDEM_PORTABLE static Words odd_bytes(const Words& codes) {
        return {native::Words(_mm256_srai_epi16(__m256i(codes.part[0]), 8)),
                native::Words(_mm256_srai_epi16(__m256i(codes.part[1]), 8))};
    }
    TANDEM_PORTABLE static Words add_shorts(const Words& a, uint32_t pair) {
        const __m256i b = _mm256_set1_epi32(int(pair));
        return {native::Words(_mm256_add_epi16(__m256i(a.part[0]), b)),
                native::Words(_mm256_add_epi16(__m256i(a.part[1]), b))};
    }

    Words evens_[segment_words], odds_[segment_words];
    Words starts_[segment_spans];  // −Σ w0·w1
    Floats scales_[segment_spans];
};

}  // namespace tandem::ops::cpu::avx2
