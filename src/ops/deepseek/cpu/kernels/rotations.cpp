#include "ops/deepseek/cpu/kernels/rotations.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {

namespace {

template <int Span>
TANDEM_PORTABLE void butterflies(float* values) {
    for (int first = 0; first < index_width; first += 2 * Span) {
        for (int i = first; i < first + Span; ++i) {
            const float a = values[i], b = values[i + Span];
            values[i] = a + b;
            values[i + Span] = a - b;
        }
    }
    if constexpr (2 * Span < index_width) butterflies<2 * Span>(values);
}

}  // namespace

void hadamard(float* values) {
    butterflies<1>(values);
    const float factor = 1.0F / sqrtf(float(index_width));
    for (int i = 0; i < index_width; ++i) values[i] *= factor;
}

Rope::Rope(const uint64_t* frequencies, int position) {
    for (int i = 0; i < rotated_width / 2; ++i) {
        const Rotation rotation(frequencies[i], position);
        cosines_[i] = rotation.cosine;
        sines_[i] = rotation.sine;
    }
}

void Rope::rotate(float* __restrict tail, float direction) const {
    Rotation rotation(0, 0);
    for (size_t i = 0; i < rotated_width / 2; ++i) {
        rotation.cosine = cosines_[i];
        rotation.sine = sines_[i] * direction;
        rotation.apply(tail[2 * i], tail[2 * i + 1]);
    }
}

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
