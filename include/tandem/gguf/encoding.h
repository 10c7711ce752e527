// Constants of the file format, and how it spells numbers and strings.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace tandem::gguf {

static_assert(std::endian::native == std::endian::little, "GGUF is read and written in the host's byte order");

constexpr std::string_view file_magic = "GGUF";
constexpr uint32_t file_version = 3;
// Version 0.1 released the two under these names.
constexpr std::string_view kMagic = file_magic;
constexpr uint32_t kVersion = file_version;

template <class T>
void append(std::string& out, const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
        out.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
        const std::string_view text = value;
        append<uint64_t>(out, text.size());
        out += text;
    }
}

template <class T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

constexpr uint64_t align_up(uint64_t size, uint64_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

}  // namespace tandem::gguf
