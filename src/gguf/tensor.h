// A tensor as the container describes it. What its bytes mean is the business of quant/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/tensor_type.h"

namespace tandem::gguf {

struct Tensor {
    std::string name;
    TensorType type = TensorType::F32;
    std::vector<uint64_t> dims;  // the contiguous dimension first
    uint64_t bytes = 0;

    // The bytes in a file's mapping, or null for a tensor that is made on demand.
    const std::byte* mapped = nullptr;
    // Copies any byte range, without touching the mapping. Threads may call it at once.
    std::function<void(uint64_t offset, std::span<std::byte> out)> read;
};

}  // namespace tandem::gguf
