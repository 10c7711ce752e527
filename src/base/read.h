// Reads a whole file of bounded size, as bytes or as text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tandem {

// Both refuse an input that cannot be read or exceeds `max_bytes`. The path may name a pipe.
std::string read_bytes(const std::filesystem::path& path, uint64_t max_bytes);
std::string read_standard_input(uint64_t max_bytes);

// Returns UTF-8, UTF-16 or UTF-32 as UTF-8 without a byte-order mark. UTF-8 is not validated, so a stray byte of
// another encoding stays as it is.
std::string decode_text(std::string_view bytes);

inline std::string read_text(const std::filesystem::path& path, uint64_t max_bytes) {
    return decode_text(read_bytes(path, max_bytes));
}

}  // namespace tandem
