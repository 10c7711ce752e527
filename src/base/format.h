// Formats sizes and untrusted text for messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// Returns, for example, "80.8 GiB", "36.2 MiB", "512 B".
std::string format_bytes(uint64_t bytes);

// Makes text from a file or a user safe for a one-line message: it escapes control characters and cuts at `limit`
// bytes.
std::string printable(std::string_view text, size_t limit = 120);

}  // namespace tandem
