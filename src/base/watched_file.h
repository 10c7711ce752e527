// A file that is read long after it was opened, and whose bytes must be those that it had then.
#pragma once

#include <atomic>
#include <optional>

#include "base/guarded_mapping.h"

namespace tandem {

// Writing to the file or truncating it is a change. Renaming, unlinking, linking and chmod are not. It is thread-safe.
class WatchedFile {
public:
    // Opens the file for reading.
    explicit WatchedFile(const std::filesystem::path& path);
    ~WatchedFile();
    WatchedFile(const WatchedFile&) = delete;
    WatchedFile& operator=(const WatchedFile&) = delete;

    [[nodiscard]] const std::string& name() const { return file_.name(); }
    [[nodiscard]] int descriptor() const { return file_.descriptor(); }
    [[nodiscard]] uint64_t size() const { return file_.size(); }
    [[nodiscard]] bool lies_in_memory() const { return file_.lies_in_memory(); }
    // Identifies the bytes that were opened, in any process. It has the inode's change time, which no program can set.
    [[nodiscard]] const std::string& stamp() const { return stamp_; }

    // Reads every byte, and fails if the file has changed.
    void read_at(uint64_t offset, std::span<std::byte> out) const;

    // Maps the whole file, once and before it is shared. Where reading a page would raise SIGBUS, the mapping turns to
    // zeros instead. So whatever is computed from it counts only if `check_unchanged` passes afterwards.
    std::span<const std::byte> map();
    // Where in the file a mapped byte lies.
    [[nodiscard]] uint64_t offset_of(const std::byte* mapped) const { return mapped - mapping_->bytes().data(); }
    // Fails with a line that names the file, and from then on always. It takes two system calls.
    void check_unchanged() const;

private:
    File file_;
    std::optional<GuardedMapping> mapping_;
    std::string stamp_;
    int64_t modified_at_ = 0;  // in nanoseconds
    mutable std::atomic<bool> changed_ = false;
};

}  // namespace tandem
