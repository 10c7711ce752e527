// Turns bytes into valid UTF-8 as they arrive.
#pragma once

#include <string>
#include <string_view>

#include "tandem/base/export.h"

namespace tandem::text {

// A split character waits for its last byte, and bytes that can never complete one become U+FFFD.
class TANDEM_API Utf8Stream {
public:
    [[nodiscard]] std::string push(std::string_view bytes);

    // Ends the text, and returns U+FFFD if a character is still incomplete. The next push starts a new text.
    [[nodiscard]] std::string finish();

    bool operator==(const Utf8Stream&) const = default;

private:
    std::string held_;
};

}  // namespace tandem::text
