#include "text/deepseek4/call_tag.h"

#include <algorithm>

namespace tandem::text::deepseek4 {
namespace {

void skip_any(std::string_view& text, std::string_view characters) {
    text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::string_view take_until(std::string_view& text, std::string_view characters) {
    const std::string_view taken = text.substr(0, text.find_first_of(characters));
    text.remove_prefix(taken.size());
    return taken;
}

// A value is in double quotes, in single quotes, or bare. One that lacks its closing quote is read as bare.
std::string_view take_attribute_value(std::string_view& text) {
    if (text.starts_with('"') || text.starts_with('\'')) {
        const size_t end = text.find(text.front(), 1);
        if (end != std::string_view::npos) {
            const std::string_view value = text.substr(1, end - 1);
            text.remove_prefix(end + 1);
            return value;
        }
        text.remove_prefix(1);
    }
    return take_until(text, " \">\n");
}

CallTag::Kind kind_of_tag(std::string_view word) {
    if (word.starts_with("invoke")) return CallTag::Kind::Invoke;
    if (word.starts_with("param")) return CallTag::Kind::Parameter;
    return word.ends_with("calls") ? CallTag::Kind::Calls : CallTag::Kind::Other;
}

}  // namespace

bool is_whole_tag(std::string_view text) {
    if (text.ends_with('>')) return std::ranges::count(text, '"') % 2 == 0 || text.size() >= max_tag_bytes;
    return text.ends_with('\n') || text.size() >= max_tag_bytes;
}

CallTag read_call_tag(std::string_view text, bool closing) {
    skip_any(text, " ");
    CallTag tag{.kind = kind_of_tag(take_until(text, " >\n")), .closing = closing};
    while (true) {
        skip_any(text, " ");
        const std::string_view key = take_until(text, " =>\n");
        if (key.empty()) return tag;
        skip_any(text, " =");
        const std::string_view value = take_attribute_value(text);
        if (key == "name") tag.name = value;
        if (key == "string" && (value == "true" || value == "false")) tag.is_string = value == "true";
    }
}

bool fits_call_tag(std::string_view name) {
    return name.size() <= max_tag_bytes / 2 && name.find_first_of("\"\n") == std::string_view::npos;
}

}  // namespace tandem::text::deepseek4
