// Gathers scattered rows of tables that stay on disk, with many reads in flight.
#pragma once

#include <optional>

#include "device/device.h"
#include "experts/disk/reader.h"

namespace tandem::experts {

// One thread at a time may use it.
class RowReader {
public:
    // The tables must outlive it. Their rows must be shorter than a block of the disk.
    explicit RowReader(std::span<const gguf::Tensor* const> tables) : tables_(tables.begin(), tables.end()) {}

    // Copies the rows to `out` in the order given. A row that is listed several times is read once. After a failure it
    // can be used again.
    void read(const gguf::Tensor& table, std::span<const uint32_t> rows, std::span<std::byte> out);

private:
    void read_from_disk(const gguf::Tensor& table, std::span<const uint32_t> rows, std::span<std::byte> out);

    std::vector<const gguf::Tensor*> tables_;
    device::Memory rooms_;
    std::optional<DiskReader> disk_;  // it waits for its reads, so it goes before the memory does
};

}  // namespace tandem::experts
