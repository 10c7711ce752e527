// Small pieces of messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// "80.8 GiB", "36.2 MiB", "512 B".
std::string format_bytes(uint64_t bytes);

// Text from a file or a user, safe inside a one-line message: control characters escaped, and cut at `limit` bytes.
std::string printable(std::string_view text, size_t limit = 120);

}  // namespace tandem
