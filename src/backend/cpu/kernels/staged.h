// Products in two stages: a segment of 16 rows is unpacked into the first-level cache, and multiplied from there. So a
// type needs only an unpacker, and a few multipliers serve them all.
#pragma once

#include "backend/cpu/kernels/unpack.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {

// Codes from -64 to 63 are staged above this, since unsigned bytes multiply faster. Wider ones are staged as any int8
// plus native::signed_bias.
constexpr int staged_bias = 64;

// Which multiplier reads what an unpacker leaves.
enum class Staging { Of32, Of16, OfSegment, Books, General };

struct StagedType {
    Staging staging;
    void (*unpack)(const ProductJob& job, Blocks blocks, StagedSegment& out);
};

StagedType staged_type(gguf::TensorType type);

// As Kernels::multiply_quantised.
void multiply_staged(const ProductJob& job, Range rows, Range outputs, Workspace& workspace);

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET
