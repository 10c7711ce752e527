// An open file and a mapping of it. Each releases what it holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace tandem::gguf {

class File {
public:
    // Takes the flags of open(2). Refuses anything but a regular file.
    File(const std::filesystem::path& path, int flags);
    ~File();
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] const std::string& name() const { return name_; }  // fit for a message
    [[nodiscard]] uint64_t size() const { return size_; }            // when it was opened
    [[nodiscard]] bool lies_in_memory() const;

    // Both move every byte or throw, and threads may call them at once.
    void read_at(uint64_t offset, std::span<std::byte> out) const;
    void write_at(uint64_t offset, std::span<const std::byte> bytes) const;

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

// A path as messages show it.
std::string display_name(const std::filesystem::path& path);

}  // namespace tandem::gguf
