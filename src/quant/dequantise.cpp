#include "quant/dequantise.h"

#include "base/error.h"
#include "quant/types.h"

namespace tandem::quant {

void refuse_weight_type(TensorType type) {
    const char* name = gguf::size_of(type).name;
    refuse("type {} ({}) cannot hold weights", uint32_t(type), name != nullptr ? name : "unknown");
}

void dequantise(TensorType type, const std::byte* blocks, std::span<float> out) {
    with_type(type, [&]<class T>(T) {
        for (size_t j = 0; j < out.size(); ++j) out[j] = weight<T>(reinterpret_cast<const uint8_t*>(blocks), j);
    });
}

std::vector<float> dequantise(const gguf::Tensor& tensor) {
    std::vector<std::byte> blocks(tensor.bytes);
    tensor.read(0, blocks);
    const gguf::TypeSize size = gguf::size_of(tensor.type);
    std::vector<float> values(tensor.bytes / size.block_bytes * size.block_weights);
    dequantise(tensor.type, blocks.data(), values);
    return values;
}

}  // namespace tandem::quant
