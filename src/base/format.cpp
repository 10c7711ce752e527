#include "base/format.h"

#include <fmt/core.h>

#include <array>

namespace tandem {

std::string format_bytes(uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    constexpr std::array units = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = static_cast<double>(bytes) / 1024;
    size_t unit = 0;
    for (; value >= 1024; ++unit) value /= 1024;
    return fmt::format("{:.1f} {}", value, units.at(unit));
}

std::string printable(std::string_view text, size_t limit) {
    std::string out;
    for (const char c : text.substr(0, limit)) {
        const auto byte = static_cast<unsigned char>(c);
        // In UTF-8, the C1 controls are c2 80 to c2 9f.
        const bool ends_c1 = byte >= 0x80 && byte < 0xa0 && out.ends_with('\xc2');
        if (ends_c1) out.replace(out.size() - 1, 1, "\\xc2");
        out += byte < 0x20 || byte == 0x7f || ends_c1 ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
    }
    return text.size() > limit ? out + "..." : out;
}

}  // namespace tandem
