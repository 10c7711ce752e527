// VectorTile's product on AMX, for 16 input rows. One instruction gives a group's integer sums for 16 outputs, and the
// vector units then scale them by the functions of quantised_sums.h, so the bytes are the same.
//
// Tile registers are not renamed, so the groups take turns: 0 to 3 hold sums, 4 and 5 inputs, 6 and 7 weights. While
// one group is multiplied, the one before is stored and an earlier one is scaled.
#pragma once

#include "backend/cpu/kernels/vector_tile.h"

namespace tandem::backend::cpu::avx512 {

class AmxTile {
public:
    static constexpr int rows = 16;

    TANDEM_PORTABLE AmxTile() {
        struct alignas(64) Shapes {
            uint8_t palette[16];
            uint16_t row_bytes[16];
            uint8_t rows[16];
        };
        static constexpr Shapes shapes{{1}, {64, 64, 64, 64, 32, 32, 64, 64}, {16, 16, 16, 16, 16, 16, 8, 8}};
        __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
    }
    TANDEM_PORTABLE ~AmxTile() { __asm__ volatile("tilerelease"); }
    AmxTile(const AmxTile&) = delete;
    AmxTile& operator=(const AmxTile&) = delete;

    template <class U>
    [[gnu::noinline]] static void add(const WeightTile& tile, const InputSegment* inputs,
                                      Floats (*totals)[tile_vectors]) {
        Sums sums[4];
        __asm__ volatile("" ::: "memory");  // the instructions below read the tile and the inputs
        multiply<0>(tile, inputs, 0);
        multiply<1>(tile, inputs, 0);
        multiply<2>(tile, inputs, 0);
        keep<0>(sums);
        keep<1>(sums);
#pragma GCC unroll 1
        for (int v = 0; v < tile_vectors; ++v) {
            Words running[rows];
#pragma GCC unroll 16
            for (Words& value : running) value = {};
            scale_from<U, 0>(tile, inputs, v, sums, running);
#pragma GCC unroll 16
            for (int row = 0; row < rows; ++row)
                totals[row][v] = totals[row][v] + segment_value<U>(running[row], tile.scales[v], inputs[row]);
        }
    }

private:
    using Sums = Words[rows];

    // Groups from 8 on are those of the next vector.
    template <int Group>
    TANDEM_PORTABLE static void multiply(const WeightTile& tile, const InputSegment* inputs, int v) {
        constexpr int g = Group % segment_spans;
        v += Group / segment_spans;
        if (v == tile_vectors) return;
        __asm__ volatile(
            "tileloadd (%0,%1,1), %%tmm%c5\n\t"
            "tileloadd (%2,%3,1), %%tmm%c6\n\t"
            "tilezero %%tmm%c4\n\t"
            "tdpbsud %%tmm%c6, %%tmm%c5, %%tmm%c4"
            :
            : "r"(inputs->codes[8 * g]), "r"(sizeof *inputs), "r"(&tile.codes[8 * g][v]), "r"(sizeof tile.codes[0]),
              "i"(g % 4), "i"(4 + g % 2), "i"(6 + g % 2));
    }

    template <int Group>
    TANDEM_PORTABLE static void keep(Sums* sums) {
        __asm__ volatile("tilestored %%tmm%c3, (%1,%2,1)"
                         : "=m"(sums[Group % 4])
                         : "r"(sums[Group % 4]), "r"(sizeof(Words)), "i"(Group % 4));
    }

    template <class U, int Group>
    TANDEM_PORTABLE static void scale_from(const WeightTile& tile, const InputSegment* inputs, int v, Sums* sums,
                                           Words* running) {
        multiply<Group + 3>(tile, inputs, v);
        keep<Group + 2>(sums);
        const Words scale = settled(tile.group_scales[Group][v]);
#pragma GCC unroll 16
        for (int row = 0; row < rows; ++row)
            running[row] = finish_group<U>(running[row], sums[Group % 4][row] + start_group<U>(inputs[row], Group),
                                           scale, inputs[row], Group);
        if constexpr (Group + 1 < segment_spans) scale_from<U, Group + 1>(tile, inputs, v, sums, running);
    }
};

}  // namespace tandem::backend::cpu::avx512
