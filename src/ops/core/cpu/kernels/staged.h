// Products in two stages: a segment of 16 rows is unpacked into the first-level cache, and multiplied from there. So a
// type needs only an unpacker, and a few multipliers serve them all.
#pragma once

#include "ops/core/cpu/kernels/unpack.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

// One segment of 16 weight rows, a row in each lane, between unpacking and multiplying.
struct alignas(64) StagedSegment {
    // Four codes each. With codebooks, each group has four words of high digits and then four of low ones.
    uint32_t codes[2 * segment_width / 4][lanes];
    uint32_t group_scales[segment_width / 16][lanes];  // integers in a sum of the whole segment, else floats
    float scale[lanes];                                // only in a sum of the whole segment
    float negated_offsets[segment_width / 32][lanes];  // only for quant::GeneralTypes
};

// Codes from -64 to 63 are staged with this added, since unsigned bytes multiply faster. Wider ones are staged as any
// int8 plus native::signed_bias.
constexpr int staged_bias = 64;

// Names the multiplier that reads an unpacker's output. The sums of a whole segment have a group scale for every 16
// or 32 weights.
enum class Staging { Of32, Of16, SegmentBy16, SegmentBy32, Codebooks, General };

using UnpackStaged = void (*)(const ProductJob& job, Blocks blocks, StagedSegment& out);

struct StagedType {
    Staging staging;
    UnpackStaged unpack;
    size_t segment_bytes;  // of a row
};

template <class T>
TANDEM_PORTABLE StagedType staged_as(Staging staging, UnpackStaged unpack) {
    return {staging, unpack, size_t(segment_width / T::weights) * T::bytes};
}

StagedType staged_type(gguf::TensorType type);
// These do what staged_type does: the first for the IQ grids and quant::GeneralTypes, and the second for the latter.
StagedType grid_type(gguf::TensorType type);
StagedType general_type(gguf::TensorType type);

// Has the contract of Kernels::multiply_quantised.
void multiply_staged(const ProductJob& job, Range rows, Range outputs, Workspace& workspace);

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
