// out = weights · input for F32, F16 and BF16 weights in the file's layout, in the order of dot_tile.h.
// Four weight rows meet all the task's input rows in turn, so the weights come from memory once.
#include "backend/cpu/kernels/dot_tile.h"
#include "backend/cpu/kernels/entries.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {
namespace {

constexpr int widest_tile = vector_registers >= 32 ? 6 : 1;

// Only the first tile of rows fetches the next weights.
template <class T, int Rows>
[[gnu::noinline]] void multiply_tile(const ProductJob& job, int first_row, Range outputs, bool fetch) {
    const size_t row_bytes = size_t(job.inputs) * T::bytes;
    const auto* matrix = reinterpret_cast<const uint8_t*>(job.weights);
    const uint8_t* weights[dot_outputs];
    for (int o = 0; o < dot_outputs; ++o) weights[o] = matrix + smaller(outputs.begin + o, outputs.end - 1) * row_bytes;
    const float* inputs[Rows];
    for (int row = 0; row < Rows; ++row) inputs[row] = job.input.values + job.input_offset(first_row + row);

    float sums[Rows][dot_outputs];
    if (fetch) {
        dot_tile<T, Rows, true>(weights, inputs, job.inputs, matrix + outputs.end * row_bytes, sums);
    } else {
        dot_tile<T, Rows, false>(weights, inputs, job.inputs, nullptr, sums);
    }
    for (int row = 0; row < Rows; ++row) {
        float* out = job.out_row(first_row + row) + outputs.begin;
        for (int o = 0; o < smaller(outputs.size(), dot_outputs); ++o) out[o] = sums[row][o];
    }
}

// Takes tiles of `Rows` while they fit, and leaves the rest to narrower ones.
template <class T, int Rows>
void multiply_rows(const ProductJob& job, Range rows, Range outputs, bool fetch) {
    for (; rows.size() >= Rows; rows.begin += Rows, fetch = false)
        multiply_tile<T, Rows>(job, rows.begin, outputs, fetch);
    if constexpr (Rows > 1) multiply_rows<T, (Rows > 2 ? 2 : 1)>(job, rows, outputs, fetch);
}

}  // namespace

void multiply_floats(const ProductJob& job, Range rows, Range outputs) {
    quant::with_type(job.type, [&]<class T>(T) {
        if constexpr (!T::quantised) {
            for (int first = outputs.begin; first < outputs.end; first += dot_outputs)
                multiply_rows<T, widest_tile>(job, rows, {first, smaller(first + dot_outputs, outputs.end)}, true);
        }
    });
}

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET
