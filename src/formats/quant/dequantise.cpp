#include "formats/quant/dequantise.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/format.h"
#include "formats/quant/types.h"

namespace tandem::quant {
namespace {

void split_into_digits(Codebooks& codebooks, int codebook) {
    constexpr float most = 256 * 127 + 127;
    float largest = 0;
    for (const uint16_t level : codebooks.levels[codebook])
        largest = std::max(largest, std::fabs(bfloat_to_float(level)));
    int exponent = largest > 0 ? std::ilogb(largest) - 14 : 0;
    if (std::ldexp(largest, -exponent) > most) ++exponent;
    codebooks.units[codebook] = std::ldexp(1.0F, exponent);
    for (int i = 0; i < 8; ++i) {
        const auto units = int(std::nearbyint(std::ldexp(bfloat_to_float(codebooks.levels[codebook][i]), -exponent)));
        codebooks.low[codebook][i] = int8_t(units);
        codebooks.high[codebook][i] = int8_t((units - codebooks.low[codebook][i]) / 256);
    }
}

Codebooks make_codebooks(TensorType type, const gguf::Codebooks& stored) {
    const uint64_t fixed = type == TensorType::ROCMFP3_MIX ? ROCMFP3::Codes::low : ROCMFP2::Codes::low;
    Codebooks codebooks{};
    for (int i = 0; i < gguf::codebook_levels(type); ++i) {
        codebooks.levels[0][i] =
            stored.learned ? stored.levels[0][i] : uint16_t(bits_of(int8_t(fixed >> (8 * i))) >> 16);
        codebooks.levels[1][i] = stored.learned ? stored.levels[1][i] : 0;
    }
    for (const int codebook : {0, 1}) split_into_digits(codebooks, codebook);
    return codebooks;
}

}  // namespace

void refuse_weight_type(TensorType type) {
    const char* name = gguf::size_of(type).name;
    refuse("type {} ({}) cannot hold weights", uint32_t(type), name != nullptr ? name : "unknown");
}

int input_block(TensorType type) {
    int block = 0;
    with_type(type, [&]<class T>(T) {
        if constexpr (T::quantised) block = T::input_block;
    });
    return block;
}

void dequantise(TensorType type, const std::byte* blocks, std::span<float> out, const Codebooks* codebooks) {
    if (gguf::codebook_levels(type) > 0 && codebooks == nullptr)
        refuse("{} weights cannot be read without their codebooks", gguf::size_of(type).name);
    with_type(type, [&]<class T>(T) {
        const auto* row = reinterpret_cast<const uint8_t*>(blocks);
        for (size_t j = 0; j < out.size(); ++j) out[j] = weight<T>(row, j, codebooks);
    });
}

std::vector<float> dequantise(const gguf::Tensor& tensor) {
    std::vector<std::byte> blocks(tensor.bytes);
    tensor.read(0, blocks);
    const gguf::TypeSize size = gguf::size_of(tensor.type);
    std::vector<float> values(tensor.bytes / size.block_bytes * size.block_weights);
    const std::vector<Codebooks> codebooks = codebooks_of(tensor);
    const size_t matrices = std::max<size_t>(codebooks.size(), 1), weights = values.size() / matrices;
    for (size_t i = 0; i < matrices; ++i)
        dequantise(tensor.type, blocks.data() + i * (blocks.size() / matrices), {&values[i * weights], weights},
                   codebooks.empty() ? nullptr : &codebooks[i]);
    return values;
}

std::vector<Codebooks> codebooks_of(const gguf::Tensor& tensor) {
    std::vector<Codebooks> codebooks;
    if (gguf::codebook_levels(tensor.type) == 0) return codebooks;
    if (tensor.codebooks.empty()) refuse("the tensor {} lacks its codebooks", printable(tensor.name));
    for (const gguf::Codebooks& stored : tensor.codebooks) codebooks.push_back(make_codebooks(tensor.type, stored));
    return codebooks;
}

}  // namespace tandem::quant
