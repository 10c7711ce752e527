// Metadata and tensors, read from a GGUF file or made in memory.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "formats/gguf/tensor.h"
#include "tandem/gguf/metadata.h"

namespace tandem::gguf {

struct Container {
    Metadata metadata;
    std::vector<Tensor> tensors;
    std::shared_ptr<const void> storage;              // keeps the files and their mappings alive
    std::vector<std::filesystem::path> files{};       // the shards in order, or one file, or none if made in memory
    std::vector<std::filesystem::path> side_files{};  // the files that codebooks were read from

    [[nodiscard]] const Tensor* find(std::string_view name) const;
};

// Maps a file and checks every count, size and offset in it. Refuses a bad one without a large allocation.
// Opening any shard of a split model opens the whole model.
Container open(const std::filesystem::path& path);
// Opens one file, even if it is a shard.
Container open_one(const std::filesystem::path& path);

constexpr std::string_view shard_count_key = "split.count";

}  // namespace tandem::gguf
