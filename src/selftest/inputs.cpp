#include "selftest/inputs.h"

#include <cmath>
#include <numbers>
#include <span>

#include "backend/rows.h"
#include "quant/half.h"

namespace tandem::selftest {
namespace {

// A binary16 scale in a block, and the typical size of the integers that it multiplies.
struct ScaleField {
    size_t offset;
    float multiplies;
};

std::vector<ScaleField> scale_fields(TensorType type) {
    switch (type) {
        case TensorType::Q8_0: return {{0, 74}};
        case TensorType::Q2_K: return {{80, 20}, {82, 15}};
        case TensorType::Q4_K: return {{0, 400}, {2, 60}};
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

void fill_blocks(Random& random, Weights& weights, float deviation) {
    std::vector<std::byte>& bytes = weights.bytes;
    for (size_t at = 0; at < bytes.size(); at += 2) write(&bytes[at], uint16_t(random.bits()));
    const size_t row_bytes = gguf::row_bytes(weights.type, weights.inputs);
    std::memset(bytes.data(), 0xff, row_bytes);
    if (weights.outputs > 1) std::memset(&bytes[row_bytes], 0x80, row_bytes);

    // Scales have either sign, and the small ones are subnormal.
    const std::vector<ScaleField> fields = scale_fields(weights.type);
    for (size_t block = 0; block < bytes.size(); block += gguf::size_of(weights.type).block_bytes)
        for (const ScaleField& field : fields)
            write(&bytes[block + field.offset], quant::float_to_half(random.normal() * deviation / field.multiplies));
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
    return gguf::make_tensor("weights", type, dims, bytes);
}

Weights random_weights(Random& random, TensorType type, int inputs, int outputs, int count) {
    Weights weights{type, inputs, outputs, count,
                    std::vector<std::byte>(gguf::row_bytes(type, inputs) * outputs * count)};
    const auto fill = gguf::size_of(type).block_weights == 1 ? fill_floats : fill_blocks;
    fill(random, weights, 1 / std::sqrt(float(inputs)));
    return weights;
}

std::vector<uint64_t> rope_frequencies() {
    std::vector<uint64_t> frequencies(backend::rotated_width / 2);
    for (size_t i = 0; i < frequencies.size(); ++i)
        frequencies[i] = uint64_t(std::pow(10000.0, -double(i) / 32) / (2 * std::numbers::pi) * 0x1p64);
    return frequencies;
}

}  // namespace tandem::selftest
