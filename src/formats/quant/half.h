// The two 16-bit float formats, by integer arithmetic, so that every device converts alike.
#pragma once

#include "base/portable.h"

namespace tandem::quant {

TANDEM_PORTABLE float half_to_float(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffU;
    const uint32_t sign = uint32_t(half & 0x8000U) << 16;
    if (magnitude < 0x400) return float_of(sign | bits_of(float(magnitude) * 0x1p-24F));
    return float_of(sign | ((magnitude << 13) + (magnitude < 0x7c00 ? 0x38000000U : 0x70000000U)));
}

// To nearest, ties to even. Saturates at 65504, so that an outlier never becomes an infinity.
TANDEM_PORTABLE uint16_t float_to_half(float value) {
    const uint32_t sign = (bits_of(value) >> 16) & 0x8000U;
    const uint32_t magnitude = bits_of(value) & 0x7fffffffU;
    if (magnitude >= 0x477fe000U) return uint16_t(sign | 0x7bffU);
    // Adding 0.5 leaves a subnormal's rounded bits at the bottom of the sum.
    if (magnitude < 0x38800000U) return uint16_t(sign | (bits_of(float_of(magnitude) + 0.5F) - 0x3f000000U));
    return uint16_t(sign | ((magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13));
}

TANDEM_PORTABLE float bfloat_to_float(uint16_t bfloat) { return float_of(uint32_t(bfloat) << 16); }

}  // namespace tandem::quant
