#include "formats/quant/quantise.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "formats/quant/half.h"

namespace tandem::quant {
namespace {

// Magnitudes order as their bits do. Comparing integers vectorises, and lets a NaN win.
float largest_magnitude(std::span<const float> weights) {
    int32_t largest = 0;
    for (const float weight : weights) largest = std::max(largest, int32_t(bits_of(weight) & 0x7fffffffU));
    return float_of(largest);
}

void encode_q8_0(std::span<const float, 32> weights, std::byte* out) {
    const float scale = largest_magnitude(weights) / 127;
    const float inverse = std::isfinite(1 / scale) ? 1 / scale : 0;
    std::array<int8_t, 32> codes{};
    for (size_t j = 0; j < codes.size(); ++j) {
        const float scaled = weights[j] * inverse;
        const int whole = int(scaled);
        codes[j] = int8_t(whole + int(2 * (scaled - float(whole))));  // std::round, in a form that vectorises
    }
    const uint16_t stored_scale = float_to_half(scale);
    std::memcpy(out, &stored_scale, sizeof stored_scale);
    std::memcpy(out + sizeof stored_scale, codes.data(), codes.size());
}

void encode_bfloat(float weight, std::byte* out) {
    const uint32_t bits = bits_of(weight);
    const auto rounded = uint16_t((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
    std::memcpy(out, &rounded, sizeof rounded);
}

}  // namespace

bool quantise(gguf::TensorType type, std::span<const float> weights, std::byte* out) {
    if (!std::isfinite(largest_magnitude(weights))) return false;
    if (type == gguf::TensorType::Q8_0) {
        for (size_t j = 0; j < weights.size(); j += 32)
            encode_q8_0(weights.subspan(j).first<32>(), out + gguf::row_bytes(gguf::TensorType::Q8_0, j));
    } else if (type == gguf::TensorType::BF16) {
        for (size_t j = 0; j < weights.size(); ++j) encode_bfloat(weights[j], out + 2 * j);
    } else if (type == gguf::TensorType::F32) {
        std::memcpy(out, weights.data(), weights.size_bytes());
    } else {
        fail("there is no quantiser for the type {}", uint32_t(type));
    }
    return true;
}

}  // namespace tandem::quant
