// Reading UTF-8, and the character classes that the pre-tokenizer tells apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tandem::text {

struct Utf8Char {
    enum class Form : uint8_t { Valid, Invalid, Incomplete };

    Form form;
    char32_t code_point;  // 0 unless Valid
    size_t size;          // in bytes, at least 1; if not Valid, the longest start of a sequence that was well formed
};

// Returns the first character of `bytes`, which must not be empty. Overlong forms and surrogates are Invalid.
Utf8Char first_char(std::string_view bytes);

// Returns the length of the longest start of `bytes` that is valid UTF-8.
size_t valid_utf8_bytes(std::string_view bytes);

// The general categories L, M and N; P and S together as Sign; the White_Space property as Space.
enum class CharClass : uint8_t { Other, Letter, Mark, Number, Sign, Space };

// Follows Unicode 16, whatever version the system has.
CharClass char_class(char32_t code_point);

}  // namespace tandem::text
