// RoPE over whole heads at one position, with the bytes of Rotation::apply.
#pragma once

#include "ops/backends/cpu/kernels/lanes.h"

namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET {

template <int Width>
class HeadRope {
public:
    HeadRope(const uint64_t* frequencies, int position) {
        for (int i = 0; i < Width / 2; ++i) {
            const Rotation rotation(frequencies[i], position);
            cosines_[i] = rotation.cosine;
            sines_[i] = rotation.sine;
        }
    }

    void rotate(const float* __restrict head, float* __restrict rotated) const {
        Rotation rotation(0, 0);
        for (size_t i = 0; i < Width / 2; ++i) {
            float first = head[2 * i], second = head[2 * i + 1];
            rotation.cosine = cosines_[i];
            rotation.sine = sines_[i];
            rotation.apply(first, second);
            rotated[2 * i] = first;
            rotated[2 * i + 1] = second;
        }
    }

private:
    float cosines_[Width / 2], sines_[Width / 2];
};

}  // namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET
