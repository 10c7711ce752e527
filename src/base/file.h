// RAII wrappers of a file descriptor, a memory mapping and an advisory lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace tandem {

class File {
public:
    // Takes the flags and the mode of open(2). Refuses anything but a regular file.
    File(const std::filesystem::path& path, int flags, unsigned mode = 0666);
    ~File();
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] const std::string& name() const { return name_; }  // escaped for messages
    [[nodiscard]] uint64_t size() const { return size_; }            // when it was opened
    // Returns whether the file is on tmpfs.
    [[nodiscard]] bool lies_in_memory() const;

    // Both transfer every byte or throw, and are thread-safe.
    void read_at(uint64_t offset, std::span<std::byte> out) const;
    void write_at(uint64_t offset, std::span<const std::byte> bytes) const;

    void resize(uint64_t bytes) const;
    // Takes an exclusive flock(2), which lasts until the file is closed. Returns false if another process holds it.
    [[nodiscard]] bool try_lock() const;

    // Throws "cannot ACTION NAME: the reason in errno".
    [[noreturn]] void fail_to(const char* action) const;

private:
    std::string name_;
    int descriptor_ = -1;
    uint64_t size_ = 0;
};

class Mapping {
public:
    // Takes the protection of mmap(2).
    Mapping(const File& file, uint64_t size, int protection);
    ~Mapping();
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

private:
    std::span<std::byte> bytes_;
};

// An exclusive lock between processes. The kernel releases it if the holder is killed.
class FileLock {
public:
    // Creates the file and its folder. While another process holds the lock, this calls `waiting` ten times a second,
    // which may throw to give up.
    FileLock(const std::filesystem::path& path, const std::function<void(bool first_time)>& waiting);

private:
    File file_;
};

// Returns whether the path exists, with links followed. A path that cannot be examined counts as absent.
bool is_present(const std::filesystem::path& path);

// Creates a folder and its parents, or refuses with the reason.
void make_folders(const std::filesystem::path& path);

// Returns a path, escaped for a one-line message.
std::string display_name(const std::filesystem::path& path);

}  // namespace tandem
