#include "selftest/transcription.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/numerics.h"
#include "backend/operand.h"
#include "backend/rows.h"
#include "quant/types.h"

namespace tandem::selftest {
namespace {

using View = std::span<const float>;

struct Int8Blocks {
    Floats codes, scales;
};

Int8Blocks round_to_int8(View values, size_t block_width) {
    Int8Blocks rounded;
    rounded.codes.reserve(values.size());
    for (size_t begin = 0; begin < values.size(); begin += block_width) {
        const View block = values.subspan(begin, block_width);
        float largest = 0;
        for (const float x : block) largest = std::max(largest, std::fabs(x));
        rounded.scales.push_back(largest / 127);
        // Adding zero turns -0 into the 0 that an integer has.
        for (const float x : block)
            rounded.codes.push_back(largest > 1e-30F ? std::rint(x * (127 / largest)) + 0.0F : 0.0F);
    }
    return rounded;
}

uint16_t nearest_bfloat(float x) { return uint16_t((bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16); }

Floats bit_patterns(const Floats& values, uint16_t (*round)(float)) {
    Floats patterns(values.size());
    std::transform(values.begin(), values.end(), patterns.begin(), round);
    return patterns;
}

// The block's integer sums with its scales, before the input's scale.
template <class T>
float block_value(const uint8_t* block, const float* codes) {
    int product = 0;
    int offset = 0;
    for (int g = 0; g < T::weights / T::group; ++g) {
        int group_product = 0;
        int code_sum = 0;
        for (int j = g * T::group; j < (g + 1) * T::group; ++j) {
            group_product += T::code(block, j) * int(codes[j]);
            code_sum += int(codes[j]);
        }
        product += T::group_scale(block, g) * group_product;
        if constexpr (T::has_offset) offset += T::group_offset(block, g) * code_sum;
    }
    const float value = float(product) * T::scale(block);
    if constexpr (T::has_offset) return std::fma(-float(offset), T::offset_scale(block), value);
    return value;
}

template <class T>
float sum_in_segments(const uint8_t* row, const Int8Blocks& input) {
    constexpr size_t segment_blocks = backend::segment_width / T::weights;
    float sum = 0;
    for (size_t first = 0; first < input.scales.size(); first += segment_blocks) {
        float segment = 0;
        for (size_t b = first; b < first + segment_blocks; ++b) {
            const float value = block_value<T>(row + b * T::bytes, &input.codes[b * T::weights]);
            segment = segment_blocks == 1 ? value * input.scales[b] : std::fma(value, input.scales[b], segment);
        }
        sum += segment;
    }
    return sum;
}

template <class T>
float sum_in_lanes(const uint8_t* row, View input) {
    std::array<float, 16> sums{};
    for (size_t j = 0; j < input.size(); ++j) sums[j % 16] = std::fma(T::value(row, j), input[j], sums[j % 16]);
    for (size_t half = 8; half > 0; half /= 2)
        for (size_t lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
    return sums[0];
}

}  // namespace

Planes round_to_forms(const Floats& values, size_t width, unsigned forms) {
    using namespace backend;
    Planes planes;
    if ((forms & floats) != 0) planes.push_back({"values", width, values});
    if ((forms & halves) != 0)
        planes.push_back({"half_values", width, bit_patterns(values, [](float x) { return quant::float_to_half(x); })});
    if ((forms & bfloats) != 0) planes.push_back({"bfloat_values", width, bit_patterns(values, nearest_bfloat)});
    if ((forms & int8_by_32) != 0) {
        Int8Blocks rounded = round_to_int8(values, 32);
        planes.push_back({"by_32.codes", width, std::move(rounded.codes)});
        planes.push_back({"by_32.scales", width / 32, std::move(rounded.scales)});
    }
    if ((forms & int8_by_256) != 0) {
        Int8Blocks rounded = round_to_int8(values, 256);
        Floats sums(values.size() / 16);
        for (size_t i = 0; i < values.size(); ++i) sums[i / 16] += rounded.codes[i];
        planes.push_back({"by_256.codes", width, std::move(rounded.codes)});
        planes.push_back({"by_256.scales", width / 256, std::move(rounded.scales)});
        planes.push_back({"by_256.sums", width / 16, std::move(sums)});
    }
    return planes;
}

Floats exact_product(const Weights& weights, size_t first_row, int count, View input) {
    Floats out(count);
    quant::with_type(weights.type, [&]<class T>(T) {
        if constexpr (T::quantised) {
            const Int8Blocks rounded = round_to_int8(input, T::weights);
            for (int k = 0; k < count; ++k) out[k] = sum_in_segments<T>(weights.row(first_row + k), rounded);
        } else {
            for (int k = 0; k < count; ++k) out[k] = sum_in_lanes<T>(weights.row(first_row + k), input);
        }
    });
    return out;
}

Floats exact_expert(const Weights& gate, const Weights& up, const Weights& down, int expert, View input, float clamp) {
    const auto apply = [&](const Weights& weights, View x) {
        return exact_product(weights, size_t(expert) * weights.outputs, weights.outputs, x);
    };
    Floats hidden = apply(gate, input);
    const Floats ups = apply(up, input);
    for (size_t i = 0; i < hidden.size(); ++i) hidden[i] = backend::swiglu(hidden[i], ups[i], clamp);
    return apply(down, hidden);
}

}  // namespace tandem::selftest
