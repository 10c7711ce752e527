#include "text/grammar/text_rules.h"

#include <algorithm>

namespace tandem::grammar {
namespace {

CharRange clip(CharRange range, char32_t low, char32_t high) {
    return {std::max(range.low, low), std::min(range.high, high)};
}

bool covers(CharRange range, char32_t c) { return range.low <= c && c <= range.high; }

}  // namespace

uint32_t TextRules::rule(const Automaton& strings, Spelling spelling, CountRange length) {
    const auto [entry, is_new] = rules_.try_emplace({&strings, spelling, length});
    if (!is_new) return entry->second;
    entry->second = network_.rule();
    std::vector<Node> nodes{network_.rule(entry->second).entry};
    while (nodes.size() < strings.states.size()) nodes.push_back(network_.node());
    for (int state = 0; state < std::ssize(nodes); ++state) add_state(strings, state, nodes, spelling, length);
    return entry->second;
}

void TextRules::add_state(const Automaton& strings, int state, const std::vector<Node>& nodes, Spelling spelling,
                          CountRange length) {
    using Kind = Action::Kind;
    if (strings.states[state].accepting)
        network_.add(nodes[state], Action{Kind::AtLeast, length.least}, Network::exit());
    std::map<int, std::vector<CharRange>> by_target;
    for (const Automaton::Arc& arc : strings.states[state].arcs) by_target[arc.to].push_back(arc.range);
    for (const auto& [target, ranges] : by_target) {
        Node from = nodes[state];
        if (length.most != unbounded) {
            // A character is allowed only if the shortest ending still fits after it.
            const uint32_t room = length.most - std::min(length.most, strings.states[target].distance);
            network_.add(nodes[state], Action{Kind::Count, room, length.most}, from = network_.node());
        } else if (length.least > 0) {
            network_.add(nodes[state], Action{Kind::Count, unbounded, length.least}, from = network_.node());
        }
        add_characters(from, ranges, spelling, nodes[target]);
    }
}

void TextRules::add_characters(Node from, const std::vector<CharRange>& ranges, Spelling spelling, Node to) {
    Symbols ascii;
    for (const CharRange range : ranges) {
        for (char32_t c = range.low; c <= range.high && c < 0x80; ++c) {
            ascii[c] = spelling == Spelling::Raw || (c >= ' ' && c != '"' && c != '\\');
        }
        add_number(from, clip(range, 0x80, 0x7ff), Digits::Utf8Lead, 2, to);
        add_number(from, clip(range, 0x800, 0xd7ff), Digits::Utf8Lead, 3, to);
        add_number(from, clip(range, 0xe000, 0xffff), Digits::Utf8Lead, 3, to);
        add_number(from, clip(range, 0x10000, last_code_point), Digits::Utf8Lead, 4, to);
    }
    network_.add(from, ascii, to);
    if (spelling == Spelling::Escaped) add_escapes(from, ranges, to);
}

void TextRules::add_escapes(Node from, const std::vector<CharRange>& ranges, Node to) {
    constexpr std::string_view escaped = "\"\\/\b\f\n\r\t";
    constexpr std::string_view escape_letters = "\"\\/bfnrt";
    Symbols letters;
    for (size_t i = 0; i < escaped.size(); ++i) {
        letters[escape_letters[i]] =
            std::any_of(ranges.begin(), ranges.end(), [&](CharRange r) { return covers(r, escaped[i]); });
    }
    // A set of only printable ASCII gets no \u escapes: models do not use them there, and they make a rule ten times
    // larger.
    const bool numeric = ranges.front().low < ' ' || ranges.back().high > '~';
    if (letters.none() && !numeric) return;
    const Node escape = network_.node();
    network_.add(from, symbols_of("\\"), escape);
    network_.add(escape, letters, to);
    if (!numeric) return;

    const Node unit = network_.node();
    for (const CharRange range : ranges) {
        add_number(unit, clip(range, 0, 0xd7ff), Digits::Hexadecimal, 4, to);
        add_number(unit, clip(range, 0xe000, 0xffff), Digits::Hexadecimal, 4, to);
        if (!covers(range, 0x10000) || !covers(range, last_code_point)) continue;
        const Node second = network_.node();
        add_number(unit, {0xd800, 0xdbff}, Digits::Hexadecimal, 4, network_.literal("\\u", second));
        add_number(second, {0xdc00, 0xdfff}, Digits::Hexadecimal, 4, to);
    }
    if (network_.first_edge(unit) != 0) network_.add(escape, symbols_of("u"), unit);
}

void TextRules::add_number(Node from, CharRange range, Digits digits, int count, Node to) {
    if (range.low > range.high) return;
    const bool hexadecimal = digits == Digits::Hexadecimal;
    const Digits later = hexadecimal ? digits : Digits::Utf8;
    const int shift = (hexadecimal ? 4 : 6) * (count - 1);
    const char32_t rest = (1U << shift) - 1;
    Symbols whole;  // the first digits after which anything may follow
    for (char32_t digit = range.low >> shift; digit <= range.high >> shift; ++digit) {
        Symbols spelled;
        if (hexadecimal) {
            spelled.set("0123456789abcdef"[digit]).set("0123456789ABCDEF"[digit]);
        } else {
            spelled.set((digits == Digits::Utf8Lead ? (0xff00 >> count) & 0xff : 0x80) | digit);
        }
        const CharRange part = clip(range, digit << shift, digit << shift | rest);
        if (part.high - part.low == rest) {
            whole |= spelled;
        } else {
            const Node next = network_.node();
            network_.add(from, spelled, next);
            add_number(next, {part.low & rest, part.high & rest}, later, count - 1, to);
        }
    }
    if (whole.any()) network_.add(from, whole, any_number(later, count - 1, to));
}

Node TextRules::any_number(Digits digits, int count, Node to) {
    if (count == 0) return to;
    const auto [entry, is_new] = any_numbers_.try_emplace({digits, count, to});
    if (is_new) {
        const int bits = (digits == Digits::Hexadecimal ? 4 : 6) * count;
        add_number(entry->second = network_.node(), {0, (1U << bits) - 1}, digits, count, to);
    }
    return entry->second;
}

}  // namespace tandem::grammar
