// Reads experts' matrices, or the rows of a table, from the model's file in the background. It uses io_uring and direct
// I/O, so that the page cache holds no second copy. Where either is forbidden it uses threads, or buffered reads whose
// pages it drops.
#pragma once

#include <memory>
#include <span>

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

    // Queues a read into `room`, which begins at a block. Returns where the bytes will lie.
    const std::byte* add(const gguf::Tensor& tensor, uint64_t offset, uint64_t bytes, std::byte* room, int tag);
    // Starts the queued reads, with one system call.
    void submit();
    // Gives the tags of the reads that have finished, until the next call. Fails if one did, or if its file has
    // changed.
    std::span<const int> finished(bool waits);

    // As in "io_uring, direct".
    [[nodiscard]] std::string method() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace tandem::experts
