#include "text/unicode.h"

#include <algorithm>
#include <array>

namespace tandem::text {
namespace {

constexpr auto class_runs = std::to_array<uint32_t>({
#include "text/unicode_runs.inc"
});

constexpr CharClass class_by_search(char32_t code_point) {
    const uint32_t run = *(std::upper_bound(class_runs.begin(), class_runs.end(), code_point << 4 | 0xf) - 1);
    return static_cast<CharClass>(run & 0xf);
}

constexpr auto ascii_classes = [] {
    std::array<CharClass, 128> classes{};
    for (char32_t c = 0; c < classes.size(); ++c) classes[c] = class_by_search(c);
    return classes;
}();

}  // namespace

Utf8Char first_char(std::string_view bytes) {
    using Form = Utf8Char::Form;
    const auto lead = static_cast<uint8_t>(bytes[0]);
    if (lead < 0x80) return {Form::Valid, lead, 1};
    if (lead < 0xc2 || lead > 0xf4) return {Form::Invalid, 0, 1};

    const size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    // The second byte's range rules out overlong forms, surrogates and values above U+10FFFF.
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    char32_t code_point = lead & (0x7f >> size);
    for (size_t i = 1; i < size; ++i) {
        if (i == bytes.size()) return {Form::Incomplete, 0, i};
        const auto byte = static_cast<uint8_t>(bytes[i]);
        if (byte < low || byte > high) return {Form::Invalid, 0, i};
        code_point = code_point << 6 | (byte & 0x3f);
        low = 0x80;
        high = 0xbf;
    }
    return {Form::Valid, code_point, size};
}

size_t valid_utf8_bytes(std::string_view bytes) {
    size_t valid = 0;
    while (valid < bytes.size()) {
        const Utf8Char next = first_char(bytes.substr(valid));
        if (next.form != Utf8Char::Form::Valid) break;
        valid += next.size;
    }
    return valid;
}

CharClass char_class(char32_t code_point) {
    return code_point < ascii_classes.size() ? ascii_classes[code_point] : class_by_search(code_point);
}

}  // namespace tandem::text
