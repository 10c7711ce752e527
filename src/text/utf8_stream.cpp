#include "tandem/text/utf8_stream.h"

#include "text/unicode.h"

namespace tandem::text {
namespace {

constexpr std::string_view replacement_character = "\ufffd";

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
    held_ += bytes;
    std::string text;
    std::string_view rest = held_;
    while (!rest.empty()) {
        const Utf8Char c = first_char(rest);
        if (c.form == Utf8Char::Form::Incomplete) break;
        text += c.form == Utf8Char::Form::Valid ? rest.substr(0, c.size) : replacement_character;
        rest.remove_prefix(c.size);
    }
    held_.erase(0, held_.size() - rest.size());
    return text;
}

std::string Utf8Stream::finish() {
    if (held_.empty()) return {};
    held_.clear();
    return std::string(replacement_character);
}

}  // namespace tandem::text
