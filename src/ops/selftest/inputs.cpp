#include "ops/selftest/inputs.h"

#include <cmath>
#include <numbers>
#include <span>

#include "base/portable.h"
#include "formats/quant/half.h"

namespace tandem::selftest {
namespace {

// A binary16 scale in a block, and the typical size of the integers that it multiplies.
struct ScaleField {
    size_t offset;
    float multiplies;
};

std::vector<ScaleField> scale_fields(TensorType type) {
    switch (type) {
        case TensorType::Q4_1:
        case TensorType::Q5_1: return {{0, 50}, {2, 5}};
        case TensorType::Q8_0: return {{0, 74}};
        case TensorType::Q2_K: return {{80, 20}, {82, 15}};
        case TensorType::Q4_K: return {{0, 400}, {2, 60}};
        case TensorType::Q3_K: return {{108, 40}};
        case TensorType::Q5_K: return {{0, 800}, {2, 60}};
        case TensorType::Q6_K: return {{208, 1400}};
        case TensorType::IQ4_XS: return {{0, 1300}};
        case TensorType::IQ3_XXS:
        case TensorType::IQ3_S: return {{0, 150}};
        case TensorType::IQ1_M: return {};
        default: return {{0, 50}};
    }
}

template <class T>
void write(std::byte* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

void fill_floats(Random& random, Weights& weights, float deviation) {
    const size_t size = gguf::size_of(weights.type).block_bytes;
    for (size_t at = 0; at < weights.bytes.size(); at += size) {
        const float value = random.normal() * deviation;
        std::byte* to = &weights.bytes[at];
        if (weights.type == TensorType::F32) write(to, value);
        if (weights.type == TensorType::F16) write(to, quant::float_to_half(value));
        if (weights.type == TensorType::BF16) write(to, uint16_t(bits_of(value) >> 16));
    }
}

// Its binary16 scale is the top nibbles of the last four shorts.
void set_iq1_m_scale(std::byte* block, uint16_t scale) {
    for (int i = 0; i < 4; ++i)
        block[49 + 2 * i] = (block[49 + 2 * i] & std::byte{15}) | std::byte(scale >> 4 * i << 4);
}

// The scales run from subnormal up, with a few that are invalid or choose the second codebook.
void set_byte_scales(Random& random, TensorType type, std::byte* block) {
    if (type == TensorType::MXFP4) {
        block[0] = std::byte(random.below(64) == 0 ? random.below(3) : 118 + random.below(5));
        return;
    }
    const int bytes = gguf::size_of(type).block_bytes, most = bytes > 18 ? 3 : bytes > 14 ? 14 : 26;
    const int flagged = gguf::codebook_levels(type) > 0 ? 2 : 32;
    for (int at = bytes - 2 + bytes % 2; at < bytes; ++at)
        block[at] = std::byte((random.below(64) == 0 ? 0x7f : random.below(most)) | (random.below(flagged) == 0) << 7);
}

// Every third matrix has the fixed levels. The second codebook is smaller, and the first has a level with all of its
// bits.
std::vector<gguf::Codebooks> random_codebooks(Random& random, TensorType type, int count) {
    std::vector<gguf::Codebooks> all(gguf::codebook_levels(type) > 0 ? count : 0);
    for (size_t matrix = 0; matrix < all.size(); ++matrix) {
        all[matrix].learned = matrix % 3 != 2;
        for (const int codebook : {0, 1})
            for (uint16_t& level : all[matrix].levels[codebook])
                level = uint16_t(bits_of(random.normal() * (codebook == 0 ? 1.3F : 0.4F)) >> 16);
        if (matrix % 2 == 0) all[matrix].levels[0][random.below(4)] = 0x407f;
    }
    return all;
}

void fill_blocks(Random& random, Weights& weights, float deviation) {
    std::vector<std::byte>& bytes = weights.bytes;
    for (size_t at = 0; at + 1 < bytes.size(); at += 2) write(&bytes[at], uint16_t(random.bits()));
    const size_t row_bytes = gguf::row_bytes(weights.type, weights.inputs);
    std::memset(bytes.data(), 0xff, row_bytes);
    if (weights.outputs > 1) std::memset(&bytes[row_bytes], 0x80, row_bytes);

    // Scales have either sign, and the small ones are subnormal.
    const std::vector<ScaleField> fields = scale_fields(weights.type);
    for (size_t block = 0; block < bytes.size(); block += gguf::size_of(weights.type).block_bytes) {
        if (weights.type >= TensorType::MXFP4) {
            set_byte_scales(random, weights.type, &bytes[block]);
            continue;
        }
        if (fields.empty()) set_iq1_m_scale(&bytes[block], quant::float_to_half(random.normal() * deviation / 8));
        for (const ScaleField& field : fields)
            write(&bytes[block + field.offset], quant::float_to_half(random.normal() * deviation / field.multiplies));
    }
    weights.codebooks = random_codebooks(random, weights.type, weights.count);
}

}  // namespace

uint64_t Random::bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15ULL;
    z = (z ^ (z >> 32)) * 0xd6e8feb86659fd93ULL;
    z = (z ^ (z >> 32)) * 0xd6e8feb86659fd93ULL;
    return z ^ (z >> 32);
}

float Random::normal() {
    constexpr uint64_t mask = (1 << 21) - 1;
    const uint64_t three = bits();
    return float((three & mask) + (three >> 21 & mask) + (three >> 42 & mask)) * 0x1p-20F - 3;
}

Floats Random::normals(size_t count, float deviation, float mean) {
    Floats values(count);
    for (float& value : values) value = mean + normal() * deviation;
    return values;
}

Floats Random::activations(size_t count, float deviation) {
    Floats values = normals(count, deviation);
    for (size_t i = below(200); i < count; i += 1 + below(400)) values[i] *= 20;
    return values;
}

const uint8_t* Weights::row(size_t index) const {
    return reinterpret_cast<const uint8_t*>(&bytes.at(index * gguf::row_bytes(type, inputs)));
}

gguf::Tensor Weights::tensor() const {
    std::vector<uint64_t> dims{uint64_t(inputs), uint64_t(outputs)};
    if (count > 1) dims.push_back(count);
    gguf::Tensor tensor = gguf::make_tensor("weights", type, dims, bytes);
    tensor.codebooks = codebooks;
    return tensor;
}

Weights random_weights(Random& random, TensorType type, int inputs, int outputs, int count) {
    Weights weights{type, inputs, outputs, count,
                    std::vector<std::byte>(gguf::row_bytes(type, inputs) * outputs * count)};
    const auto fill = gguf::size_of(type).block_weights == 1 ? fill_floats : fill_blocks;
    fill(random, weights, 1 / std::sqrt(float(inputs)));
    return weights;
}

std::vector<uint64_t> rope_frequencies(int width) {
    std::vector<uint64_t> frequencies(width / 2);
    for (size_t i = 0; i < frequencies.size(); ++i)
        frequencies[i] = uint64_t(std::pow(10000.0, -2.0 * double(i) / width) / (2 * std::numbers::pi) * 0x1p64);
    return frequencies;
}

}  // namespace tandem::selftest
