// Metadata and tensors, read from a GGUF file or made in memory.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace tandem::gguf {

struct Container {
    Metadata metadata;
    std::vector<Tensor> tensors;
    std::shared_ptr<const void> storage;  // keeps the file and its mapping alive

    [[nodiscard]] const Tensor* find(std::string_view name) const;
};

// Maps a file and checks every count, size and offset in it. Refuses a bad one without a large allocation.
Container open(const std::filesystem::path& path);

}  // namespace tandem::gguf
