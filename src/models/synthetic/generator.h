// Tensors that make their bytes when they are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "formats/gguf/tensor.h"

namespace tandem::models::synthetic {

// A tensor is a run of equal units (a value, a block or a table's row), and `fill` makes any stretch of them.
struct Generator {
    uint64_t unit_bytes = 0;
    std::function<void(std::byte* out, uint64_t first, uint64_t count)> fill;
};

// Weights of a matrix type, with mean 0 and standard deviation `sigma`.
Generator random_weights(gguf::TensorType type, uint64_t key, double sigma);

// F32 values that scatter by `sigma` around mean(index).
Generator random_vector(uint64_t key, double sigma, std::function<double(uint64_t)> mean);

// I32 rows that each name `used` different experts.
Generator random_routes(uint64_t key, uint32_t used, uint32_t experts);

// `inner`, with zeros in the chosen rows.
Generator with_zero_rows(Generator inner, uint64_t row_bytes, std::vector<bool> chosen);

// Its `read` takes any range of bytes, whether or not it falls on units.
gguf::Tensor generated_tensor(std::string name, gguf::TensorType type, std::vector<uint64_t> dims, Generator generator);

}  // namespace tandem::models::synthetic
