// Reads experts' matrices from the model's file in the background. It uses io_uring and direct I/O, so that the page
// cache holds no second copy. Where either is forbidden it uses threads, or buffered reads whose pages it drops.
#pragma once

#include <memory>
#include <optional>

#include "formats/gguf/tensor.h"

namespace tandem::experts {

// One thread at a time may use it.
class DiskReader {
public:
    // Direct I/O takes whole blocks of this size, at addresses that are multiples of it.
    static constexpr size_t block_bytes = 4096;
    // The memory that a read of so many bytes needs.
    static size_t room_for(uint64_t bytes);

    // `tensors` are all that will be read.
    explicit DiskReader(std::span<const gguf::Tensor* const> tensors);
    // Waits for the reads that are under way.
    ~DiskReader();

    // Starts a read into `room`, which begins at a block. Returns where the bytes will lie.
    const std::byte* start(const gguf::Tensor& tensor, uint64_t offset, uint64_t bytes, std::byte* room, int tag);
    // Gives the tag of a read that has finished. Fails if that read did, or if its file has changed.
    std::optional<int> finished(bool waits);

    // As in "io_uring, direct".
    [[nodiscard]] std::string method() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace tandem::experts
