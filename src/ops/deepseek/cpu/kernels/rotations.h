// The two rotations of a key or a query.
#pragma once

#include "ops/deepseek/cpu/kernels/entries.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {

// The Hadamard transform of `index_width` values in place, by butterflies of ascending span.
void hadamard(float* values);

// RoPE at one position, for any number of heads.
class Rope {
public:
    Rope(const uint64_t* frequencies, int position);

    // Both take the end of a head.
    void apply(float* end) const { rotate(end - rotated_width, 1.0F); }
    void undo(float* end) const { rotate(end - rotated_width, -1.0F); }

private:
    void rotate(float* tail, float direction) const;

    float cosines_[rotated_width / 2], sines_[rotated_width / 2];
};

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
