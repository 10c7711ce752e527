#include "ops/core/host/embedding.h"
#include <algorithm>
#include "formats/quant/dequantise.h"

namespace tandem::ops {

void embed_row_on_host(const Embed& op, int row_index) {
    const Row& row = op.rows.at[row_index];
    const size_t width = op.table.inputs;
    float* out = op.out + row_index * width * op.copies;
    look_up_on_host({1, op.table, &row.token, {out, int(width)}});
    for (float& value : std::span(out, width)) value *= op.scale;
    for (int copy = 1; copy < op.copies; ++copy) std::copy_n(out, width, out + copy * width);
    if (op.stores_token) token_at(row, row.position) = row.token;
}

void look_up_on_host(const LookUp& op) {
    const size_t width = op.table.inputs;
    for (int row = 0; row < op.rows; ++row)
        quant::dequantise(op.table.type, op.table.data + op.row_of(row) * gguf::row_bytes(op.table.type, width),
                          {op.out.row(row), width}, op.table.codebooks);
}

}  // namespace tandem::ops
