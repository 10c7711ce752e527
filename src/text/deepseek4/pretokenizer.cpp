// V4 cuts text in three passes: digits, then Han and kana, then words, signs and spaces.
#include "text/pretokenizer.h"

#include "text/deepseek4/format.h"

namespace tandem::text::deepseek4 {
namespace {

bool is_sign(char32_t c) { return char_class(c) == CharClass::Sign; }
bool is_newline(char32_t c) { return c == '\r' || c == '\n'; }
bool is_ascii_letter(char32_t c) { return c < 0x80 && char_class(c) == CharClass::Letter; }
bool is_ascii_sign(char32_t c) { return c < 0x80 && is_sign(c); }
bool is_han_or_kana(char32_t c) { return (c >= 0x4e00 && c <= 0x9fa5) || (c >= 0x3040 && c <= 0x30ff); }

bool is_word_part(char32_t c) {
    const CharClass kind = char_class(c);
    return kind == CharClass::Letter || kind == CharClass::Mark;
}

bool may_lead_word(char32_t c) { return !is_newline(c) && !is_word_part(c) && !is_sign(c); }

// Each match_ function returns the bytes that its rule takes from the start of `text`, or 0.

size_t match_digits(std::string_view text) { return skip(text, 0, is_number, 3); }

size_t match_han_or_kana(std::string_view text) { return skip(text, 0, is_han_or_kana); }

size_t match_sign_then_ascii_word(std::string_view text) {
    const size_t start = skip(text, 0, is_ascii_sign, 1);
    if (start == 0) return 0;
    const size_t end = skip(text, start, is_ascii_letter);
    return end > start ? end : 0;
}

size_t match_word(std::string_view text) {
    const size_t start = skip(text, 0, may_lead_word, 1);
    const size_t end = skip(text, start, is_word_part);
    return end > start ? end : 0;
}

size_t match_signs(std::string_view text) {
    const size_t start = skip(text, 0, is_blank, 1);
    const size_t end = skip(text, start, is_sign);
    return end > start ? skip(text, end, is_newline) : 0;
}

size_t match_spaces(std::string_view text) {
    const std::string_view run = text.substr(0, skip(text, 0, is_space));
    if (const size_t newline = run.find_last_of("\r\n"); newline != std::string_view::npos) return newline + 1;
    return spaces_before_word(text, run.size());
}

size_t match_word_signs_or_spaces(std::string_view text) {
    if (const size_t size = match_sign_then_ascii_word(text)) return size;
    if (const size_t size = match_word(text)) return size;
    if (const size_t size = match_signs(text)) return size;
    return match_spaces(text);
}

}  // namespace

void pretokenize(std::string_view text, const EmitPiece& emit) {
    // The passes cannot be one pattern: the rule for spaces depends on where an earlier pass ended the piece.
    const auto third_pass = [&](std::string_view piece) { split(piece, match_word_signs_or_spaces, emit); };
    const auto second_pass = [&](std::string_view piece) { split(piece, match_han_or_kana, third_pass); };
    split(text, match_digits, second_pass);
}

}  // namespace tandem::text::deepseek4
