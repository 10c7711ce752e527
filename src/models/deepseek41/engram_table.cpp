#include "models/deepseek41/engram_table.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "models/deepseek41/engram_hash.h"
#include "ops/deepseek/packed_keys.h"

namespace tandem::models::deepseek41 {
namespace {

using gguf::TensorType;

constexpr size_t fp8_block = 32, fp8_blocks = engram_row_width / fp8_block,
                 fp8_row_bytes = engram_row_width + fp8_blocks;

bool is_fp8(const gguf::Tensor& table) { return table.type == TensorType::MXFP8 || table.type == TensorType::I8; }

void widen_fp8_row(TensorType type, const uint8_t* row, std::byte* out) {
    static const std::array<float, 256> levels = [] {
        std::array<float, 256> all{};
        for (size_t code = 0; code < all.size(); ++code) all[code] = ops::deepseek::fp8_value(uint8_t(code), 0);
        return all;
    }();
    uint16_t values[engram_row_width];
    for (size_t block = 0; block < fp8_blocks; ++block) {
        const uint8_t* codes = type == TensorType::I8 ? row + block * fp8_block : row + block * (fp8_block + 1) + 1;
        const float scale =
            std::ldexp(1.0F, (type == TensorType::I8 ? row[engram_row_width + block] : codes[-1]) - 127);
        for (size_t i = 0; i < fp8_block; ++i)
            values[block * fp8_block + i] = uint16_t(bits_of(levels[codes[i]] * scale) >> 16);
    }
    std::memcpy(out, values, sizeof values);
}

}  // namespace

void check_engram_table(const gguf::Tensor& table) {
    const uint64_t width = table.type == TensorType::I8 ? fp8_row_bytes : engram_row_width;
    if (table.dims.size() != 2 || table.dims[0] != width)
        refuse("the tensor {} has the shape {}, but an Engram table has rows of {}", table.name,
               gguf::format_shape(table.dims), width);
    if (!is_fp8(table) && !gguf::holds_weights(table.type))
        refuse("the tensor {} has the type {}, which an Engram table cannot have", table.name,
               gguf::size_of(table.type).name);
}

TensorType gathered_type(const gguf::Tensor& table) { return is_fp8(table) ? TensorType::BF16 : table.type; }

size_t gathered_bytes(const gguf::Tensor& table) { return gguf::row_bytes(gathered_type(table), engram_row_width); }

void gather_rows(experts::RowReader& reader, const gguf::Tensor& table, std::span<const uint32_t> rows,
                 std::span<std::byte> out) {
    if (!is_fp8(table)) return reader.read(table, rows, out);
    std::vector<uint8_t> stored(rows.size() * fp8_row_bytes);
    reader.read(table, rows, std::as_writable_bytes(std::span(stored)));
    for (size_t i = 0; i < rows.size(); ++i)
        widen_fp8_row(table.type, &stored[i * fp8_row_bytes], &out[i * gathered_bytes(table)]);
}

}  // namespace tandem::models::deepseek41
