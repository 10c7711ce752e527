// out = weights · input for F32, F16 and BF16 weights in the file's layout, in the order of dot_tile.h.
// A block of weight rows is multiplied by all the task's input rows, so the weights come from memory once. Each tile of
// input rows is walked in chunks of columns, so that the inputs are read from the first-level cache.
#include "ops/core/cpu/kernels/dot_tile.h"
#include "ops/core/cpu/kernels/entries.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

constexpr int widest_tile = vector_registers >= 32 ? 6 : 3;
constexpr int block_outputs = 4 * dot_outputs;
constexpr int chunk_columns = 512;

// Only the first tile of rows prefetches weights: the next chunk, and at the end the first of the next block.
template <class T, int Rows>
[[gnu::noinline]] void multiply_tile(const ProductJob& job, int first_row, Range outputs, bool prefetches) {
    const ptrdiff_t row_bytes = ptrdiff_t(job.inputs) * T::bytes;
    const auto* matrix = reinterpret_cast<const uint8_t*>(job.weights);
    const float* inputs[Rows];
    for (int row = 0; row < Rows; ++row) inputs[row] = job.input.values + job.input_offset(first_row + row);

    const int tiles = divide_up(outputs.size(), dot_outputs);
    Floats sums[block_outputs / dot_outputs][Rows][dot_outputs];
    memset(sums, 0, tiles * sizeof sums[0]);
    for (int first = 0; first < job.inputs; first += chunk_columns) {
        const Range columns{first, smaller(first + chunk_columns, job.inputs)};
        const ptrdiff_t lead = columns.end < job.inputs ? ptrdiff_t(chunk_columns) * T::bytes
                                                        : outputs.size() * row_bytes - ptrdiff_t(first) * T::bytes;
        for (int tile = 0; tile < tiles; ++tile) {
            const uint8_t* weights[dot_outputs];
            for (int o = 0; o < dot_outputs; ++o)
                weights[o] = matrix + smaller(outputs.begin + tile * dot_outputs + o, outputs.end - 1) * row_bytes;
            if (prefetches) {
                add_dots<T, Rows, true>(weights, inputs, columns, lead, sums[tile]);
            } else {
                add_dots<T, Rows, false>(weights, inputs, columns, 0, sums[tile]);
            }
        }
    }
    for (int row = 0; row < Rows; ++row) {
        float folds[block_outputs];
        for (ptrdiff_t tile = 0; tile < tiles; ++tile) store_folded(sums[tile][row], folds + tile * dot_outputs);
        memcpy(job.out_row(first_row + row) + outputs.begin, folds, outputs.size() * sizeof(float));
    }
}

// Takes tiles of `Rows` while they fit, and leaves the rest to narrower ones.
template <class T, int Rows>
void multiply_rows(const ProductJob& job, Range rows, Range outputs, bool prefetches) {
    for (; rows.size() >= Rows; rows.begin += Rows, prefetches = false)
        multiply_tile<T, Rows>(job, rows.begin, outputs, prefetches);
    if constexpr (Rows > 1) multiply_rows<T, (Rows > 2 ? 2 : 1)>(job, rows, outputs, prefetches);
}

}  // namespace

void multiply_floats(const ProductJob& job, Range rows, Range outputs) {
    quant::with_type_among(quant::FloatTypes{}, job.type, [&]<class T>(T) {
        for (int first = outputs.begin; first < outputs.end; first += block_outputs)
            multiply_rows<T, widest_tile>(job, rows, {first, smaller(first + block_outputs, outputs.end)}, true);
    });
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
