// One segment of a strip of outputs, unpacked, and its product with a few input rows in vector registers.
#pragma once

#include "backend/cpu/kernels/quantised_sums.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {

constexpr int tile_vectors = vector_registers >= 32 ? 4 : 1;
constexpr int tile_outputs = tile_vectors * lanes;
static_assert(max_tile_outputs % tile_outputs == 0);

struct WeightTile {
    Words codes[segment_words][tile_vectors];
    Words group_scales[segment_words / 4][tile_vectors];
    SegmentScales scales[tile_vectors];
};

struct VectorTile {
    // With 32 registers it holds twelve sums and their twelve running values.
    static constexpr int rows = vector_registers >= 32 ? 3 : 4;

    // Adds the segment's value to each row's totals.
    template <class U>
    [[gnu::noinline]] static void add(const WeightTile& tile, const InputSegment* inputs,
                                      Floats (*totals)[tile_vectors]) {
        constexpr int count = rows * tile_vectors;  // sum s is of row s / tile_vectors and vector s % tile_vectors
        Words running[count];
#pragma GCC unroll 16
        for (Words& value : running) value = {};
#pragma GCC unroll 1
        for (int g = 0; g < U::groups; ++g) {
            Words sums[count];
#pragma GCC unroll 16
            for (int s = 0; s < count; ++s) sums[s] = start_group<U>(inputs[s / tile_vectors], g);
#pragma GCC unroll 8
            for (int i = 0; i < U::group_words; ++i) {
                Words codes[tile_vectors];
#pragma GCC unroll 4
                for (int v = 0; v < tile_vectors; ++v) codes[v] = settled(tile.codes[g * U::group_words + i][v]);
#pragma GCC unroll 16
                for (int s = 0; s < count; ++s)
                    sums[s] = add_word<U>(sums[s], codes[s % tile_vectors], inputs[s / tile_vectors], g, i);
            }
#pragma GCC unroll 16
            for (int s = 0; s < count; ++s)
                running[s] = finish_group<U>(running[s], sums[s], tile.group_scales[g][s % tile_vectors],
                                             inputs[s / tile_vectors], g);
        }
#pragma GCC unroll 16
        for (int s = 0; s < count; ++s) {
            Floats& total = totals[s / tile_vectors][s % tile_vectors];
            total = total + segment_value<U>(running[s], tile.scales[s % tile_vectors], inputs[s / tile_vectors]);
        }
    }
};

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET
