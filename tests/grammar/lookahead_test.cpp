// Lookaheads at any place of a pattern, against a search that backtracks.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "text/grammar/pattern.h"
#include "text/grammar/pattern_syntax.h"

namespace tandem::test {
namespace {

using grammar::Expression;
using Continuation = std::function<bool(size_t at)>;

// Whether `expression` matches at `at` in such a way that `then` holds where the match ends. `done` counts the parts of
// a sequence, or the rounds of a repeat, that have matched already.
bool backtrack(const Expression& expression, std::string_view text, size_t at, const Continuation& then,
               size_t done = 0) {
    using Kind = Expression::Kind;
    const auto go_on = [&](size_t next) { return backtrack(expression, text, next, then, done + 1); };
    switch (expression.kind) {
        case Kind::Characters: {
            const auto holds = [&](grammar::CharRange range) {
                return range.low <= char32_t(text[at]) && char32_t(text[at]) <= range.high;
            };
            return at < text.size() && std::ranges::any_of(expression.characters, holds) && then(at + 1);
        }
        case Kind::Start: return at == 0 && then(at);
        case Kind::End: return at == text.size() && then(at);
        case Kind::Sequence:
            return done == expression.parts.size() ? then(at) : backtrack(expression.parts[done], text, at, go_on);
        case Kind::Choice:
            return std::ranges::any_of(expression.parts,
                                       [&](const Expression& part) { return backtrack(part, text, at, then); });
        case Kind::Repeat: {
            const bool enough = done >= expression.least;
            if (enough && then(at)) return true;
            return done < expression.most && backtrack(expression.parts[0], text, at, [&](size_t next) {
                       return (next > at || !enough) && go_on(next);
                   });
        }
        case Kind::Ahead:
        case Kind::NotAhead: break;
    }
    const bool found = backtrack(expression.parts[0], text, at, [](size_t) { return true; });
    return found == (expression.kind == Kind::Ahead) && then(at);
}

std::string random_pattern(std::mt19937& random, int depth) {
    const auto pick = [&](const auto& choices) { return std::string(choices[random() % choices.size()]); };
    const std::array repeats{"", "", "", "*", "+", "?", "{2}"};
    std::string pattern;
    for (int count = 1 + int(random() % 3); count > 0; --count) {
        if (depth > 0 && random() % 2 == 0) {
            pattern += pick(std::array{"(?=", "(?!", "(?:"});
            pattern += random_pattern(random, depth - 1) + ")";
        } else {
            pattern += pick(std::array{"a", "b", "c", "[ab]", ".", "^", "$"});
        }
        pattern += pick(repeats);
        if (random() % 8 == 0) pattern += "|";
    }
    return pattern;
}

TEST(Lookahead, RandomPatternsMatchAsABacktrackingSearchDoes) {
    std::vector<std::string> texts{""};
    for (size_t shorter = 0; texts[shorter].size() < 4; ++shorter)
        for (const char letter : {'a', 'b', 'c'}) texts.push_back(texts[shorter] + letter);
    std::mt19937 random(1);
    int selective = 0;
    for (int round = 0; round < 400; ++round) {
        const std::string pattern =
            round % 2 == 0 ? random_pattern(random, 2) : "^(?:" + random_pattern(random, 2) + ")$";
        const Expression search = grammar::parse_pattern("^.*(?:" + pattern + ")");
        grammar::Budget budget;
        const grammar::Automaton automaton = grammar::compile_pattern(pattern, budget);
        size_t matches = 0;
        for (const std::string& text : texts) {
            const bool expected = backtrack(search, text, 0, [](size_t) { return true; });
            ASSERT_EQ(automaton.matches(text), expected) << pattern << " on " << text;
            matches += expected;
        }
        selective += matches > 0 && matches < texts.size();
    }
    EXPECT_GT(selective, 100);
}

}  // namespace
}  // namespace tandem::test
