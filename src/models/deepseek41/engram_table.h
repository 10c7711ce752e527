// The types of an Engram table. A device decodes the rows of any weight type itself. The two layouts of FP8 have no
// kernels, so the host turns them into bfloat16, which holds their values exactly:
//
//   MXFP8   for each 32 values, an exponent e and then their E4M3 codes. The scale is 2^(e - 127)
//   I8      as ds4 writes it: 256 codes, and then their eight exponents
#pragma once

#include "experts/disk/row_reader.h"

namespace tandem::models::deepseek41 {

// Refuses a shape or a type that a table cannot have.
void check_engram_table(const gguf::Tensor& table);

// The type and the size of a row as the device gets it.
gguf::TensorType gathered_type(const gguf::Tensor& table);
size_t gathered_bytes(const gguf::Tensor& table);

// Reads rows in that type.
void gather_rows(experts::RowReader& reader, const gguf::Tensor& table, std::span<const uint32_t> rows,
                 std::span<std::byte> out);

}  // namespace tandem::models::deepseek41
