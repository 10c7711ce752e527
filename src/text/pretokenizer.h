// A pre-tokenizer cuts text into the pieces that no BPE merge crosses. Each family's is built from these parts.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "text/unicode.h"

namespace tandem::text {

using EmitPiece = std::function<void(std::string_view piece)>;

// Emits consecutive pieces that cover `text`. Bytes that are not UTF-8 count as control characters.
using Pretokenizer = void (*)(std::string_view text, const EmitPiece& emit);

inline bool is_number(char32_t c) { return char_class(c) == CharClass::Number; }
inline bool is_space(char32_t c) { return char_class(c) == CharClass::Space; }
inline bool is_blank(char32_t c) { return c == ' '; }

// Returns the offset after at most `limit` characters from `at` that all satisfy `accept`.
template <class Accept>
size_t skip(std::string_view text, size_t at, Accept accept, size_t limit = SIZE_MAX) {
    for (; limit > 0 && at < text.size(); --limit) {
        const Utf8Char c = first_char(text.substr(at));
        if (!accept(c.code_point)) break;
        at += c.size;
    }
    return at;
}

// The pattern \s+(?!\S)|\s+, where the first `run` bytes of `text` are all its leading white space. The last space is
// left to lead what follows, unless it is the only one.
inline size_t spaces_before_word(std::string_view text, size_t run) {
    if (run == 0 || run == text.size()) return run;
    size_t last = run - 1;
    while ((text[last] & 0xc0) == 0x80) --last;
    return last > 0 ? last : run;
}

// Makes one pass over `text`, and emits each match and each stretch between matches. `match` returns the bytes that
// its rule takes from the start of its argument, or 0.
template <class Match, class Emit>
void split(std::string_view text, Match match, const Emit& emit) {
    size_t unmatched = 0;
    while (unmatched < text.size()) {
        const std::string_view rest = text.substr(unmatched);
        const size_t size = match(rest);
        if (size == 0) {
            unmatched += first_char(rest).size;
            continue;
        }
        if (unmatched > 0) emit(text.substr(0, unmatched));
        emit(rest.substr(0, size));
        text = rest.substr(size);
        unmatched = 0;
    }
    if (!text.empty()) emit(text);
}

}  // namespace tandem::text
