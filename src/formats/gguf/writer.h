// Writes a container as a GGUF file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "formats/gguf/container.h"

namespace tandem::gguf {

struct WriteOptions {
    int threads = 0;  // 0: one for each core
    // Called by one thread at a time, in bytes of tensor data. It may throw to abandon the file.
    std::function<void(uint64_t done, uint64_t total)> progress;
};

// Fills PATH.partial and then renames it, so `path` never holds half a file. A failure removes the partial file, and
// one left by a killed run is reused. Refuses at once if the space is not there. Returns the size of the file.
uint64_t write(const Container& container, const std::filesystem::path& path, const WriteOptions& options = {});

}  // namespace tandem::gguf
