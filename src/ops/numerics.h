// Elementary functions made of IEEE operations alone, so that they give the same bits on every device.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace tandem::ops {

// Adding this to a float below 2^22 rounds it to an integer, ties to even, and leaves that integer in the low bits.
constexpr float integer_shift = 0x1.8p23F;
constexpr int32_t integer_shift_bits = 0x4b400000;

TANDEM_PORTABLE int32_t nearest_integer(float x) { return int32_t(bits_of(x + integer_shift) - integer_shift_bits); }

// The exponent is from -126 to 127.
TANDEM_PORTABLE float power_of_two(int exponent) { return float_of(uint32_t(exponent + 127) << 23); }

// e^x within 2 ulp. It is 0 below -87 and stops growing at 88.
TANDEM_PORTABLE float exponential(float x) {
    const float floored = x > -87.0F ? x : -87.0F;
    const float bounded = floored < 88.0F ? floored : 88.0F;
    const int32_t n = nearest_integer(bounded * 1.44269504F);
    const float r = fmaf(float(n), -1.42860677e-6F, fmaf(float(n), -0.693145752F, bounded));
    float p = fmaf(r, 1.0F / 5040, 1.0F / 720);
    p = fmaf(p, r, 1.0F / 120);
    p = fmaf(p, r, 1.0F / 24);
    p = fmaf(p, r, 1.0F / 6);
    p = fmaf(p, r, 0.5F);
    p = fmaf(p, r, 1.0F);
    p = fmaf(p, r, 1.0F);
    return x < -87.0F ? 0.0F : p * power_of_two(n);
}

// ln x for a positive normal x.
TANDEM_PORTABLE float logarithm(float x) {
    const int32_t n = int32_t(bits_of(x) - 0x3f3504f3U) >> 23;  // leaves m between sqrt(1/2) and sqrt(2)
    const float m = float_of(bits_of(x) - (uint32_t(n) << 23));
    const float s = (m - 1.0F) / (m + 1.0F);
    const float square = s * s;
    float p = fmaf(square, 2.0F / 9, 2.0F / 7);
    p = fmaf(p, square, 2.0F / 5);
    p = fmaf(p, square, 2.0F / 3);
    return fmaf(float(n), 0.693147181F, s * fmaf(p, square, 2.0F));
}

// ln(1 + x), accurate for small x.
TANDEM_PORTABLE float logarithm_of_one_plus(float x) {
    const float sum = 1.0F + x;
    return sum == 1.0F ? x : logarithm(sum) * (x / (sum - 1.0F));
}

TANDEM_PORTABLE float sigmoid(float x) { return 1.0F / (1.0F + exponential(-x)); }

TANDEM_PORTABLE float route_affinity(float logit) {
    return sqrtf(logit > 20.0F ? logit : logarithm_of_one_plus(exponential(logit)));
}

TANDEM_PORTABLE float swiglu(float gate, float up, float clamp) {
    const float bounded_gate = gate < clamp ? gate : clamp;
    const float capped_up = up < clamp ? up : clamp;
    return bounded_gate / (1.0F + exponential(-bounded_gate)) * (capped_up > -clamp ? capped_up : -clamp);
}

TANDEM_PORTABLE float inverse_rms(float sum_of_squares, int count, float epsilon) {
    return 1.0F / sqrtf(sum_of_squares / float(count) + epsilon);
}

// How a block of activations whose largest magnitude is `largest` becomes int8: x is about scale · code(x).
struct Int8Rounding {
    float scale, inverse;

    TANDEM_PORTABLE explicit Int8Rounding(float largest)
        : scale(largest / 127.0F), inverse(largest > 1e-30F ? 127.0F / largest : 0.0F) {}
    TANDEM_PORTABLE int32_t code(float x) const { return nearest_integer(x * inverse); }
};

// A RoPE rotation. The frequency is in 2^-64 revolutions a position, so the angle is exact at any position.
struct Rotation {
    float cosine, sine;

    TANDEM_PORTABLE Rotation(uint64_t frequency, int position) {
        const auto phase = uint32_t((frequency * uint64_t(int64_t(position))) >> 32);
        const uint32_t quarter = (phase + 0x20000000U) >> 30;
        const float x = float(int32_t(phase - (quarter << 30))) * 1.46291808e-9F;  // radians, within ±π/4
        const float square = x * x;
        float s = fmaf(square, 1.0F / 362880, -1.0F / 5040);
        s = fmaf(fmaf(s, square, 1.0F / 120), square, -1.0F / 6);
        s = fmaf(s * square, x, x);
        float c = fmaf(square, 1.0F / 40320, -1.0F / 720);
        c = fmaf(fmaf(fmaf(c, square, 1.0F / 24), square, -0.5F), square, 1.0F);
        cosine = ((quarter & 1) != 0 ? s : c) * (((quarter + 1) & 2) != 0 ? -1.0F : 1.0F);
        sine = ((quarter & 1) != 0 ? c : s) * ((quarter & 2) != 0 ? -1.0F : 1.0F);
    }

    TANDEM_PORTABLE void apply(float& a, float& b) const {
        const float first = fmaf(a, cosine, -(b * sine));
        b = fmaf(a, sine, b * cosine);
        a = first;
    }
};

// An unsigned key that sorts as the floats do. Both zeros have one key.
TANDEM_PORTABLE uint32_t ordered_key(float value) {
    const uint32_t bits = bits_of(value + 0.0F);
    return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

}  // namespace tandem::ops
