#include "text/grammar/pattern_syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "text/unicode.h"

namespace tandem::grammar {
namespace {

using CharSet = std::vector<CharRange>;

constexpr size_t max_pattern_bytes = 4096;
constexpr int max_group_depth = 64;

CharSet all_but(CharSet set) {
    std::sort(set.begin(), set.end(), [](CharRange a, CharRange b) { return a.low < b.low; });
    CharSet rest;
    char32_t next = 0;
    for (const CharRange range : set) {
        if (next < range.low) rest.push_back({next, range.low - 1});
        next = std::max<char32_t>(next, range.high + 1);
    }
    if (next <= last_code_point) rest.push_back({next, last_code_point});
    return rest;
}

CharSet class_of_escape(char letter) {
    if (letter == 'd') return {{'0', '9'}};
    if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    return {{'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
            {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};
}

class PatternParser {
public:
    explicit PatternParser(std::string_view pattern) : rest_(pattern) {}

    Expression whole() {
        Expression expression = choice(0);
        if (!rest_.empty()) refuse("a \")\" closes nothing");
        return expression;
    }

private:
    using Kind = Expression::Kind;

    bool take(std::string_view text) {
        if (!rest_.starts_with(text)) return false;
        rest_.remove_prefix(text.size());
        return true;
    }

    char32_t character() {
        if (rest_.empty()) refuse("it ends too early");
        const text::Utf8Char c = text::first_char(rest_);
        rest_.remove_prefix(c.size);
        return c.code_point;
    }

    std::optional<uint32_t> number(int base, size_t most_digits) {
        uint32_t value = 0;
        const auto [end, error] =
            std::from_chars(rest_.data(), rest_.data() + std::min(most_digits, rest_.size()), value, base);
        if (error != std::errc()) return std::nullopt;
        rest_.remove_prefix(end - rest_.data());
        return value;
    }

    char32_t hexadecimal(size_t digits) {
        const size_t before = rest_.size();
        const std::optional<uint32_t> value = number(16, digits);
        if (!value || before - rest_.size() != digits) refuse("an escape needs {} hexadecimal digits", digits);
        if (*value >= 0xd800 && *value <= 0xdfff) refuse("a surrogate escape is not supported");
        return *value;
    }

    CharSet escape() {
        const auto only = [](char32_t c) { return CharSet{{c, c}}; };
        const char32_t c = character();
        if (c >= 0x80 || std::isalnum(static_cast<int>(c)) == 0) return only(c);
        const auto letter = static_cast<char>(c);
        if (letter == 'd' || letter == 'w' || letter == 's') return class_of_escape(letter);
        if (letter == 'D' || letter == 'W' || letter == 'S') return all_but(class_of_escape(letter - 'A' + 'a'));
        if (letter == 'x' || letter == 'u') return only(hexadecimal(letter == 'x' ? 2 : 4));
        const size_t control = std::string_view("tnvfr").find(letter);
        if (control == std::string_view::npos) refuse("\\{} is not supported", letter);
        return only('\t' + control);
    }

    CharSet class_item() {
        if (take("\\")) return escape();
        const char32_t c = character();
        return {{c, c}};
    }

    CharSet character_class() {
        const auto is_one = [](const CharSet& set) { return set.size() == 1 && set[0].low == set[0].high; };
        const bool negated = take("^");
        CharSet set;
        while (!take("]")) {
            CharSet item = class_item();
            if (is_one(item) && !rest_.starts_with("-]") && take("-")) {
                const CharSet last = class_item();
                if (!is_one(last) || last[0].low < item[0].low) refuse("a range of characters is out of order");
                item[0].high = last[0].low;
            }
            set.insert(set.end(), item.begin(), item.end());
        }
        return negated ? all_but(set) : set;
    }

    Expression group(int depth) {
        if (depth == max_group_depth) refuse("groups are nested more than {} deep", max_group_depth);
        const Kind kind = take("?=") ? Kind::Ahead : take("?!") ? Kind::NotAhead : Kind::Sequence;
        if (kind == Kind::Sequence) {
            if (take("?<=") || take("?<!")) refuse("looking behind is not supported");
            if (take("?<") || take("?P<")) {
                while (!take(">")) character();
            } else if (!take("?:") && take("?")) {
                refuse("flags are not supported");
            }
        }
        Expression expression{kind};
        expression.parts.push_back(choice(depth + 1));
        if (!take(")")) refuse("a \"(\" is not closed");
        return expression;
    }

    Expression atom(int depth) {
        if (repetition()) refuse("there is nothing to repeat");
        if (take("(")) return group(depth);
        if (take("^")) return {Kind::Start};
        if (take("$")) return {Kind::End};
        if (take(".")) return {Kind::Characters, all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
        return {Kind::Characters, take("[") ? character_class() : class_item()};
    }

    // A brace that does not start a repeat count is a literal character.
    std::optional<Expression> repetition() {
        const auto repeat = [](uint32_t least, uint32_t most) { return Expression{Kind::Repeat, {}, {}, least, most}; };
        if (take("*")) return repeat(0, unbounded);
        if (take("+")) return repeat(1, unbounded);
        if (take("?")) return repeat(0, 1);
        const std::string_view before = rest_;
        if (const auto least = take("{") ? number(10, rest_.size()) : std::nullopt) {
            const uint32_t most = take(",") ? number(10, rest_.size()).value_or(unbounded) : *least;
            if (most < *least) refuse("a count is out of order");
            if (take("}")) return repeat(*least, most);
        }
        rest_ = before;
        return std::nullopt;
    }

    Expression sequence(int depth) {
        Expression expression{Kind::Sequence};
        while (!rest_.empty() && !rest_.starts_with('|') && !rest_.starts_with(')')) {
            Expression part = atom(depth);
            if (std::optional<Expression> repeat = repetition()) {
                take("?");  // a lazy repeat matches the same strings
                repeat->parts.push_back(std::move(part));
                part = std::move(*repeat);
            }
            expression.parts.push_back(std::move(part));
        }
        return expression;
    }

    Expression choice(int depth) {
        Expression expression{Kind::Choice};
        do expression.parts.push_back(sequence(depth));
        while (take("|"));
        if (expression.parts.size() == 1) return std::move(expression.parts.front());
        return expression;
    }

    std::string_view rest_;
};

}  // namespace

Expression parse_pattern(std::string_view pattern) {
    if (pattern.size() > max_pattern_bytes) refuse("it is longer than {} bytes", max_pattern_bytes);
    return PatternParser(pattern).whole();
}

}  // namespace tandem::grammar
