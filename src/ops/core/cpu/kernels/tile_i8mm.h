// The GEMM tile of byte_tile.h with ARM's int8 matrix instruction. The arithmetic is that of quantised_sums.h.
//
// SMMLA multiplies two rows of eight inputs by two rows of eight weights, which is twice the work of SDOT. So a vector
// holds two words of each of two weight rows, and a group's integer sums are put back into a row for each lane.
#pragma once

#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/quantised_sums.h"

namespace tandem::ops::cpu::i8mm {

template <class U>
class MatrixTile {
public:
    using Input = InputSegment;

    static void pack(const ProductJob& job, int row, int segment, Input& packed) {
        pack_input<U>(job, row, segment, packed);
    }

    void unpack(const U& unpacker, Blocks blocks, int /*vector*/) {
        Sink sink{*this, {}};
        unpacker.unpack(blocks, scales_, sink);
    }

    [[gnu::noinline]] void add(const Input* inputs, Floats (*totals)[tile_vectors]) const {
        static_assert(tile_vectors == 1 && tile_rows % 2 == 0 && U::group_words % 2 == 0);
#pragma GCC unroll 1
        for (int row = 0; row < tile_rows; row += 2) {
            Words running[2] = {};
#pragma GCC unroll 1
            for (int g = 0; g < U::groups; ++g) {
                Words sums[2];
                sum_group(inputs + row, g, sums);
#pragma GCC unroll 2
                for (int i = 0; i < 2; ++i)
                    running[i] = finish_group<U>(running[i], sums[i] + start_group<U>(inputs[row + i], g),
                                                 group_scales_[g], inputs[row + i], g);
            }
#pragma GCC unroll 2
            for (int i = 0; i < 2; ++i)
                totals[row + i][0] = totals[row + i][0] + segment_value<U>(running[i], scales_, inputs[row + i]);
        }
    }

private:
    struct Sink {
        MatrixTile& tile;
        Words even;

        TANDEM_PORTABLE void take(int g, int i, const Words& word) {
            if (i % 2 == 0) {
                even = word;
                return;
            }
            native::Words* to = tile.codes_[(g * U::group_words + i) / 2];
#pragma GCC unroll 4
            for (int p = 0; p < parts; ++p) {
                to[2 * p] = native::low_words(even.part[p], word.part[p]);
                to[2 * p + 1] = native::high_words(even.part[p], word.part[p]);
            }
        }
        TANDEM_PORTABLE void finish(int g, const Words& scale) const { store(&tile.group_scales_[g], scale); }
    };

    TANDEM_PORTABLE void sum_group(const Input* two_rows, int g, Words (&sums)[2]) const {
        int32x4_t blocks[lanes / 2] = {};  // each has two outputs of the first row, and then of the second
#pragma GCC unroll 4
        for (int i = 0; i < U::group_words; i += 2) {
            const int word = g * U::group_words + i;
            const int8x16_t codes = vcombine_s8(vld1_s8(two_rows[0].codes[word]), vld1_s8(two_rows[1].codes[word]));
#pragma GCC unroll 8
            for (int pair = 0; pair < lanes / 2; ++pair)
                blocks[pair] = vmmlaq_s32(blocks[pair], codes, int8x16_t(codes_[word / 2][pair]));
        }
#pragma GCC unroll 4
        for (int p = 0; p < parts; ++p) {
            const auto low = native::Words(blocks[2 * p]), high = native::Words(blocks[2 * p + 1]);
            sums[0].part[p] = native::low_halves(low, high);
            sums[1].part[p] = native::high_halves(low, high);
        }
    }

    native::Words codes_[segment_words / 2][lanes / 2];
    Words group_scales_[U::groups];
    SegmentScales scales_;
};

}  // namespace tandem::ops::cpu::i8mm
