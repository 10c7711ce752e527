// The GEMM tile of the types that unpack.h unpacks: one segment of `tile_outputs` weight rows, held as byte codes in
// the first-level cache. The arithmetic is that of quantised_sums.h.
#pragma once

#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/quantised_sums.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

template <class U>
class ByteTile {
public:
    using Input = InputSegment;

    static void pack(const ProductJob& job, int row, int segment, Input& packed) {
        pack_input<U>(job, row, segment, packed);
    }

    // Fills the lanes of one of the tile's vectors.
    void unpack(const U& unpacker, Blocks blocks, int vector) {
        Sink sink{*this, vector};
        unpacker.unpack(blocks, scales_[vector], sink);
    }

    // Adds the segment's values for `tile_rows` inputs to their totals.
    [[gnu::noinline]] void add(const Input* inputs, Floats (*totals)[tile_vectors]) const {
        constexpr int count = tile_rows * tile_vectors;  // sum s is of row s / tile_vectors and vector s % tile_vectors
        Words running[count];
#pragma GCC unroll 16
        for (Words& value : running) value = {};
#pragma GCC unroll 1
        for (int g = 0; g < U::groups; ++g) {
            Words sums[count];
#pragma GCC unroll 16
            for (int s = 0; s < count; ++s)
                sums[s] = scales_codes ? running[s] : start_group<U>(inputs[s / tile_vectors], g);
#pragma GCC unroll 8
            for (int i = 0; i < U::group_words; ++i) {
                Words codes[tile_vectors];
#pragma GCC unroll 4
                for (int v = 0; v < tile_vectors; ++v) codes[v] = settled(codes_[g * U::group_words + i][v]);
#pragma GCC unroll 16
                for (int s = 0; s < count; ++s)
                    sums[s] = add_word<U>(sums[s], codes[s % tile_vectors], inputs[s / tile_vectors], g, i);
            }
#pragma GCC unroll 16
            for (int s = 0; s < count; ++s)
                running[s] = scales_codes ? sums[s]
                                          : finish_group<U>(running[s], sums[s], group_scales_[g][s % tile_vectors],
                                                            inputs[s / tile_vectors], g);
        }
#pragma GCC unroll 16
        for (int s = 0; s < count; ++s) {
            Floats& total = totals[s / tile_vectors][s % tile_vectors];
            total = total + segment_value<U>(running[s], scales_[s % tile_vectors], inputs[s / tile_vectors]);
        }
    }

private:
    // A Q2_K code times its group's scale is at most 180, and VNNI takes any unsigned byte. So the tile holds those
    // products, and no input row has to scale its groups.
    static constexpr bool scales_codes = std::is_same_v<typename U::Type, quant::Q2_K> && native::signed_bias == 128;

    struct Sink {
        ByteTile& tile;
        int vector;

        TANDEM_PORTABLE void take(int g, int i, const Words& word) const {
            store(&tile.codes_[g * U::group_words + i][vector], word);
        }
        TANDEM_PORTABLE void finish(int g, const Words& scale) const {
            if constexpr (scales_codes) {
                const Words factor = bytes_as_shorts(scale, 0, 0);
#pragma GCC unroll 4
                for (int i = 0; i < U::group_words; ++i)
                    take(g, i, multiply_shorts(load_words(&tile.codes_[g * U::group_words + i][vector]), factor));
            } else {
                store(&tile.group_scales_[g][vector], scale);
            }
        }
    };

    Words codes_[segment_words][tile_vectors];
    Words group_scales_[U::groups][tile_vectors];
    SegmentScales scales_[tile_vectors];
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
