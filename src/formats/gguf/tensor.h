// A tensor as the container describes it. quant/ decodes its bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/tensor_type.h"

namespace tandem {
class WatchedFile;
}

namespace tandem::gguf {

// The two codebooks that a file stores for each matrix of a mixed type.
struct Codebooks {
    bool learned = false;     // or else the type's fixed levels apply
    uint16_t levels[2][8]{};  // bfloat16
};

struct Tensor {
    std::string name;
    TensorType type = TensorType::F32;
    std::vector<uint64_t> dims;  // the contiguous dimension first
    uint64_t bytes = 0;

    // The bytes in a file's mapping, or null for a tensor that is made on demand.
    const std::byte* mapped = nullptr;
    // Copies any byte range, without touching the mapping. It is thread-safe.
    std::function<void(uint64_t offset, std::span<std::byte> out)> read;
    // A mixed type has one entry for each expert, or one for the whole tensor. The model's family fills them in.
    std::vector<Codebooks> codebooks{};
    bool resident = false;              // whether its file is on tmpfs, as in /dev/shm
    const WatchedFile* file = nullptr;  // the file that `mapped` is in, which `read` keeps alive
};

// Returns a tensor that owns a copy of its bytes.
Tensor make_tensor(std::string name, TensorType type, std::vector<uint64_t> dims, std::span<const std::byte> bytes);

// Returns the size of a tensor's data. Refuses, by the tensor's name, an unknown type and a shape that the type cannot
// have.
uint64_t tensor_bytes(std::string_view name, TensorType type, std::span<const uint64_t> dims);

// Returns a `read` for a tensor whose bytes start at `start` in the file.
decltype(Tensor::read) file_reader(const Tensor& tensor, std::shared_ptr<const WatchedFile> file, uint64_t start);

// Fails unless the range lies inside the tensor. Every implementation of `read` calls it.
void check_range(std::string_view name, uint64_t tensor_size, uint64_t offset, uint64_t size);

// Returns, for example, "4096 x 2048 x 256".
std::string format_shape(std::span<const uint64_t> dims);

}  // namespace tandem::gguf
