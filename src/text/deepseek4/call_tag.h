// One tag of a tool call's markup, read with tolerance for damage.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::text::deepseek4 {

// A longer tag is taken to have lost its closing bracket.
constexpr size_t max_tag_bytes = 1024;

struct CallTag {
    enum class Kind { Calls, Invoke, Parameter, Other };

    Kind kind = Kind::Other;
    bool closing = false;
    std::optional<std::string> name{};
    std::optional<bool> is_string{};
};

// `text` is what follows the DSML token. It ends at a bracket outside quotes, at a newline, or by its length.
bool is_whole_tag(std::string_view text);
CallTag read_call_tag(std::string_view text, bool closing);

// Whether a tool or parameter name survives being written into a tag and read back.
bool fits_call_tag(std::string_view name);

}  // namespace tandem::text::deepseek4
