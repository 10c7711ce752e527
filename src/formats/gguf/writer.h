// Writes a container as a GGUF file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "formats/gguf/container.h"

namespace tandem::gguf {

struct WriteOptions {
    int threads = 0;  // 0: one for each core
    // One thread at a time calls this, with counts in bytes of tensor data. It may throw to abandon the file.
    std::function<void(uint64_t done, uint64_t total)> progress;
};

// Writes the file atomically, with 8 MiB of memory for each thread. Refuses at once if the volume lacks the space.
// Returns the size of the file.
uint64_t write(const Container& container, const std::filesystem::path& path, const WriteOptions& options = {});

}  // namespace tandem::gguf
