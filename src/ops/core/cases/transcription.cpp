#include "ops/core/cases/transcription.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "formats/quant/dequantise.h"
#include "formats/quant/types.h"
#include "ops/activations.h"
#include "ops/numerics.h"
#include "ops/rows.h"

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

// Sixteen weights as the arithmetic sees them, whatever their type.
struct Sixteen {
    quant::Sum sum;
    int group_scale, group_offset;
    float scale, offset_scale;
    int codes[16];
};

// A level of a learned codebook is the nearest whole number of the smallest power of two that makes them all fit.
void apply_codebook(const uint16_t* codebook, int levels, Sixteen& weights) {
    float largest = 0;
    for (int i = 0; i < levels; ++i) largest = std::max(largest, std::fabs(quant::bfloat_to_float(codebook[i])));
    float unit = std::ldexp(1.0F, largest > 0 ? std::ilogb(largest) - 16 : 0);
    while (largest / unit > 32639) unit *= 2;
    for (int& code : weights.codes) code = int(std::rint(quant::bfloat_to_float(codebook[code]) / unit));
    weights.scale *= unit;
}

template <class T>
Sixteen describe(const uint8_t* row, size_t column, const gguf::Codebooks* codebooks) {
    const uint8_t* block = row + column / T::weights * T::bytes;
    const int first = int(column % T::weights), g = first / T::group;
    Sixteen weights{T::sum, T::group_scale(block, g), 0, T::scale(block), 0, {}};
    for (int j = 0; j < 16; ++j) weights.codes[j] = quant::code_of<T>(block, first + j);
    if constexpr (T::has_offset) {
        weights.group_offset = T::group_offset(block, g);
        weights.offset_scale = T::offset_scale(block);
    }
    if constexpr (T::has_codebooks) {
        if (!codebooks->learned) return describe<typename T::Fixed>(row, column, nullptr);
        apply_codebook(codebooks->levels[T::codebook(block, g)], gguf::codebook_levels(T::type), weights);
    }
    return weights;
}

using Describe = Sixteen (*)(const uint8_t*, size_t, const gguf::Codebooks*);

float value_of_segment(Describe describe_weights, const uint8_t* row, const gguf::Codebooks* codebooks, size_t first,
                       const Int8Blocks& input) {
    const float* codes = input.codes.data();
    Sixteen weights{};
    float value = 0;
    int product = 0, offset = 0;
    for (size_t at = first; at < first + ops::segment_width; at += 16) {
        weights = describe_weights(row, at, codebooks);
        const bool whole = weights.sum == quant::Sum::OfSegment, ends_block = at % 32 == 16;
        for (size_t j = 0; j < 16; ++j) {
            product += (whole ? weights.group_scale : 1) * weights.codes[j] * int(codes[at + j]);
            offset += (whole ? weights.group_offset : 1) * int(codes[at + j]);
        }
        if (whole) continue;
        const auto add = [&](int& sum, float scale) {
            value = std::fma(float(std::exchange(sum, 0)) * scale, input.scales[at / 32], value);
        };
        if (ends_block || weights.sum == quant::Sum::Of16) add(product, weights.scale * float(weights.group_scale));
        if (ends_block) add(offset, -(weights.offset_scale * float(weights.group_offset)));
    }
    if (weights.sum != quant::Sum::OfSegment) return value;
    return std::fma(-float(offset), weights.offset_scale, float(product) * weights.scale) *
           input.scales[first / ops::segment_width];
}

float sum_in_segments(const Weights& weights, size_t row, const Int8Blocks& input) {
    Describe describe_weights = nullptr;
    quant::with_type(weights.type, [&]<class T>(T) {
        if constexpr (T::quantised) describe_weights = describe<T>;
    });
    const gguf::Codebooks* codebooks = weights.codebooks.empty() ? nullptr : &weights.codebooks[row / weights.outputs];
    float sum = 0;
    for (size_t first = 0; first < input.codes.size(); first += ops::segment_width)
        sum += value_of_segment(describe_weights, weights.row(row), codebooks, first, input);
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
    using namespace ops;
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
    if (const int block = quant::input_block(weights.type); block > 0) {
        const Int8Blocks rounded = round_to_int8(input, block);
        for (int k = 0; k < count; ++k) out[k] = sum_in_segments(weights, first_row + k, rounded);
    }
    quant::with_type_among(quant::FloatTypes{}, weights.type, [&]<class T>(T) {
        for (int k = 0; k < count; ++k) out[k] = sum_in_lanes<T>(weights.row(first_row + k), input);
    });
    return out;
}

Floats exact_expert(const Weights& gate, const Weights& up, const Weights& down, int expert, View input, float clamp) {
    const auto apply = [&](const Weights& weights, View x) {
        return exact_product(weights, size_t(expert) * weights.outputs, weights.outputs, x);
    };
    Floats hidden = apply(gate, input);
    const Floats ups = apply(up, input);
    for (size_t i = 0; i < hidden.size(); ++i) hidden[i] = ops::swiglu(hidden[i], ups[i], clamp);
    return apply(down, hidden);
}

}  // namespace tandem::selftest
