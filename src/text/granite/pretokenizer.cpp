// GPT-2's pattern, which Granite's tokenizer.json applies in one pass:
//
//     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
#include "text/pretokenizer.h"

#include "text/granite/format.h"

namespace tandem::text::granite {
namespace {

bool is_letter(char32_t c) { return char_class(c) == CharClass::Letter; }
bool is_other(char32_t c) { return !is_letter(c) && !is_number(c) && !is_space(c); }

size_t match_piece(std::string_view text) {
    for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
        if (text.starts_with(contraction)) return contraction.size();
    }
    const size_t start = skip(text, 0, is_blank, 1);
    for (const auto belongs : {is_letter, is_number, is_other}) {
        if (const size_t end = skip(text, start, belongs); end > start) return end;
    }
    return spaces_before_word(text, skip(text, 0, is_space));
}

}  // namespace

void pretokenize(std::string_view text, const EmitPiece& emit) { split(text, match_piece, emit); }

}  // namespace tandem::text::granite
