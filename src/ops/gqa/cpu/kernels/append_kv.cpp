// Writes binary16(rope(key)) and binary16(value) of each head of one row to the KV cache.
#include "formats/quant/half.h"
#include "ops/gqa/cpu/kernels/entries.h"
#include "ops/gqa/cpu/kernels/head_rope.h"

namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET {
namespace {

template <int Width>
void store_halves(const float* values, std::byte* entry) {
    uint16_t rounded[Width];
    for (int i = 0; i < Width; ++i) rounded[i] = quant::float_to_half(values[i]);
    memcpy(entry, rounded, sizeof rounded);
}

template <int Width>
void append_heads(const AppendKv& op, int index) {
    const Row& row = op.rows.at[index];
    const HeadRope<Width> rope(op.frequencies, row.position);
    const float* keys = op.keys.data + size_t(index) * op.keys.stride;
    const float* values = op.values.data + size_t(index) * op.values.stride;
    for (int head = 0; head < op.cache.heads; ++head, keys += Width, values += Width) {
        float rotated[Width];
        rope.rotate(keys, rotated);
        store_halves<Width>(rotated, op.cache.key(row, head, row.position));
        store_halves<Width>(values, op.cache.value(row, head, row.position));
    }
}

}  // namespace

void append_kv(const AppendKv& op, int row) {
    op.cache.head_width == 64 ? append_heads<64>(op, row) : append_heads<128>(op, row);
}

}  // namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET
