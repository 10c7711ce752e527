#include "text/detokenizer.h"

#include "text/unicode.h"

namespace tandem::text {
namespace {

constexpr std::string_view kReplacement = "\ufffd";

}  // namespace

std::string Detokenizer::push(Token token) {
    held_ += tokenizer_.bytes(token);
    std::string text;
    std::string_view rest = held_;
    while (!rest.empty()) {
        const Utf8Char c = first_char(rest);
        if (c.form == Utf8Char::Form::Incomplete) break;
        text += c.form == Utf8Char::Form::Valid ? rest.substr(0, c.size) : kReplacement;
        rest.remove_prefix(c.size);
    }
    held_.erase(0, held_.size() - rest.size());
    return text;
}

std::string Detokenizer::finish() {
    if (held_.empty()) return {};
    held_.clear();
    return std::string(kReplacement);
}

}  // namespace tandem::text
