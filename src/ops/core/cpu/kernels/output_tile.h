// How the quantised products hold their running sums, and write them out.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

// A register tile. With 32 registers it holds twelve sums and their twelve running values.
constexpr int tile_vectors = vector_registers >= 32 ? 4 : 1;
constexpr int tile_rows = vector_registers >= 32 ? 3 : 4;
constexpr int tile_outputs = tile_vectors * lanes;
static_assert(max_tile_rows % tile_rows == 0 && max_tile_outputs % tile_outputs == 0);

// The running sums of a GEMM task, as [columns of `tile_outputs`][rows, padded to whole tiles].
using TileTotals = Floats[max_tile_outputs / tile_outputs * max_tile_rows][tile_vectors];

TANDEM_PORTABLE void store_outputs(float* to, const Floats& values, int count) {
    if (count >= lanes) {
        store(to, values);
    } else {
        float all[lanes];
        store(all, values);
        memcpy(to, all, count * sizeof(float));
    }
}

inline void store_tiles(const ProductJob& job, Range rows, Range outputs, const TileTotals& totals) {
    const int padded_rows = round_up(rows.size(), tile_rows);
    for (int row = 0; row < rows.size(); ++row) {
        float* out = job.out_row(rows.begin + row) + outputs.begin;
        for (int at = 0; at < outputs.size(); at += lanes)
            store_outputs(out + at, totals[at / tile_outputs * padded_rows + row][at % tile_outputs / lanes],
                          outputs.size() - at);
    }
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
