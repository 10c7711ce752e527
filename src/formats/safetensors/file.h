// One safetensors file: a little-endian u64 length, a JSON header of that length, and the tensors' bytes. The header
// maps each tensor's name to its "dtype", "shape" and "data_offsets", which count from the end of the header.
#pragma once

#include <filesystem>
#include <vector>

#include "formats/gguf/tensor.h"

namespace tandem::safetensors {

// Checks the whole header and reads no weights. The tensors are BF16, F16 or F32. Their dimensions are in GGUF's order,
// the contiguous one first, and they keep the file open. Refuses a bad file by its name, without a large allocation.
std::vector<gguf::Tensor> open(const std::filesystem::path& path);

}  // namespace tandem::safetensors
