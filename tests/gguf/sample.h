// A small container, and the bytes of tensors as strings.
#pragma once

#include <string>

#include "formats/gguf/container.h"

namespace tandem::gguf {

// Its bytes depend on its name and do not repeat with any short period.
Tensor sample_tensor(const std::string& name, TensorType type, const std::vector<uint64_t>& dims);

// It has keys of each kind, and the tensors "first" (F32, 20 bytes), "other" (Q8_0, 204) and "third" (F16, 64).
Container sample_container();

std::string bytes_of(const Tensor& tensor);

// Returns what `write` would put in a file.
std::string file_image(const Container& container);

}  // namespace tandem::gguf
