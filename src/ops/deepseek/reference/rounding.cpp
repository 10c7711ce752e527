#include "ops/deepseek/reference/rounding.h"

#include <algorithm>
#include <cmath>

namespace tandem::ops::deepseek::reference {
namespace {

struct Format {
    int mantissa_bits;
    float smallest_normal, largest;

    [[nodiscard]] float nearest(float x) const {
        const float magnitude = std::fmin(std::fabs(x), largest);
        const float step = std::ldexp(1.0F, std::ilogb(std::max(magnitude, smallest_normal)) - mantissa_bits);
        return std::copysign(std::nearbyint(magnitude / step) * step, x);
    }
};

constexpr Format binary16{10, 0x1p-14F, 65504};
constexpr Format e4m3{3, 0x1p-6F, 448};
constexpr Format e2m1{1, 1, 6};

float power_of_two_at_least(float x) {
    const float below = std::ldexp(1.0F, std::ilogb(x));
    return below == x ? x : 2 * below;
}

void round_in_blocks(std::span<float> values, size_t block_width, const Format& format, float least_maximum) {
    for (size_t begin = 0; begin < values.size(); begin += block_width) {
        const std::span<float> block = values.subspan(begin, block_width);
        float largest = least_maximum;
        for (const float x : block) largest = std::max(largest, std::fabs(x));
        const float scale = power_of_two_at_least(largest / format.largest);
        for (float& x : block) x = scale * format.nearest(x / scale);
    }
}

}  // namespace

float nearest_binary16(float x) { return binary16.nearest(x); }

void round_to_fp8(std::span<float> values, size_t block_width) { round_in_blocks(values, block_width, e4m3, 1e-4F); }

void round_to_fp4(std::span<float> values) { round_in_blocks(values, 32, e2m1, 6 * 0x1p-126F); }

void round_to_nv4(std::span<float> values) {
    for (size_t begin = 0; begin < values.size(); begin += 16) {
        const std::span<float> block = values.subspan(begin, 16);
        float largest = 6 * 0x1p-9F;
        for (const float x : block) largest = std::max(largest, std::fabs(x));
        const float scale = e4m3.nearest(largest / 6);
        for (float& x : block) x = scale * e2m1.nearest(x / scale);
    }
}

void hadamard(std::span<float> values) {
    for (size_t bit = 1; bit < values.size(); bit *= 2) {
        for (size_t low = 0; low < values.size(); ++low) {
            if ((low & bit) != 0) continue;
            const float a = values[low];
            const float b = values[low | bit];
            values[low] = a + b;
            values[low | bit] = a - b;
        }
    }
    const float scale = 1 / std::sqrt(float(values.size()));
    for (float& x : values) x *= scale;
}

}  // namespace tandem::ops::deepseek::reference
