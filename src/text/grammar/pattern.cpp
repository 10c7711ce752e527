#include "text/grammar/pattern.h"

#include <algorithm>

#include "text/grammar/pattern_syntax.h"

namespace tandem::grammar {
namespace {

// Thompson's automaton for an expression, and the subset construction on it.
class PatternSearch {
public:
    PatternSearch(const Expression& expression, Budget& budget) : budget_(budget) {
        add({Kind::Characters, &everything_, {all_matched}});
        const int skip = add({Kind::Characters, &everything_, {}});
        start_ = add({Kind::Choice, nullptr, {skip, build(expression, all_matched)}});
        places_[skip].next = {start_};
        visits_.resize(places_.size());
    }

    Automaton determinise() {
        return explore(
            {}, [this](const StateKey& key, const AddArc& add_arc) { return expand(key, add_arc); }, budget_);
    }

private:
    using Kind = Expression::Kind;
    static constexpr int all_matched = 0;

    struct Place {
        Kind kind;
        const std::vector<CharRange>* characters;
        std::vector<int> next;
    };

    int add(Place place) {
        budget_.spend(64);
        places_.push_back(std::move(place));
        return static_cast<int>(places_.size()) - 1;
    }

    int build(const Expression& expression, int next) {
        budget_.spend(1);
        switch (expression.kind) {
            case Kind::Characters:
            case Kind::Start:
            case Kind::End: return add({expression.kind, &expression.characters, {next}});
            case Kind::Sequence:
                for (size_t i = expression.parts.size(); i-- > 0;) next = build(expression.parts[i], next);
                return next;
            case Kind::Choice: {
                std::vector<int> branches;
                for (const Expression& part : expression.parts) branches.push_back(build(part, next));
                return add({Kind::Choice, nullptr, std::move(branches)});
            }
            case Kind::Repeat: return build_repeat(expression, next);
            default: refuse("a lookahead is supported only directly after a leading ^");
        }
    }

    int build_repeat(const Expression& repeat, int exit) {
        const Expression& body = repeat.parts.front();
        int entry = exit;
        if (repeat.most == unbounded) {
            entry = add({Kind::Choice, nullptr, {exit}});
            const int again = build(body, entry);
            places_[entry].next.push_back(again);
        } else {
            for (uint32_t i = repeat.least; i < repeat.most; ++i) {
                entry = add({Kind::Choice, nullptr, {exit, build(body, entry)}});
            }
        }
        for (uint32_t i = 0; i < repeat.least; ++i) entry = build(body, entry);
        return entry;
    }

    // Finds the states that read a character in the epsilon closure of `key`. The empty key is the text's start.
    std::vector<int> closure(const StateKey& key, bool at_end) {
        ++visit_;
        std::vector<int> readers;
        std::vector<int> open = key.empty() ? StateKey{start_} : key;
        while (!open.empty()) {
            budget_.spend(1);
            const int id = open.back();
            open.pop_back();
            if (std::exchange(visits_[id], visit_) == visit_) continue;
            const Place& place = places_[id];
            if (place.kind == Kind::Characters) {
                readers.push_back(id);
            } else if (place.kind == Kind::Choice || (place.kind == Kind::Start ? key.empty() : at_end)) {
                open.insert(open.end(), place.next.begin(), place.next.end());
            }
        }
        return readers;
    }

    bool expand(const StateKey& key, const AddArc& add_arc) {
        std::vector<int> readers = closure(key, false);
        if (visits_[all_matched] == visit_) readers = {all_matched};
        std::vector<int> cuts;
        for (const int reader : readers) {
            for (const CharRange range : *places_[reader].characters) {
                cuts.insert(cuts.end(), {static_cast<int>(range.low), static_cast<int>(range.high) + 1});
            }
            budget_.spend(4 * places_[reader].characters->size());
        }
        const size_t ranges = cuts.size() / 2;
        sort_distinct(cuts);
        for (size_t i = 0; i + 1 < cuts.size(); ++i) {
            budget_.spend(ranges / 4);
            const CharRange piece{static_cast<char32_t>(cuts[i]), static_cast<char32_t>(cuts[i + 1] - 1)};
            StateKey targets;
            for (const int reader : readers) {
                for (const CharRange range : *places_[reader].characters) {
                    if (range.low <= piece.low && piece.low <= range.high) targets.push_back(places_[reader].next[0]);
                }
            }
            sort_distinct(targets);
            if (!targets.empty()) add_arc(piece, targets);
        }
        closure(key, true);
        return visits_[all_matched] == visit_;
    }

    static void sort_distinct(std::vector<int>& values) {
        std::sort(values.begin(), values.end());
        values.erase(std::unique(values.begin(), values.end()), values.end());
    }

    const std::vector<CharRange> everything_{{0, last_code_point}};
    Budget& budget_;
    std::vector<Place> places_;
    int start_ = 0;
    std::vector<int> visits_;
    int visit_ = 0;
};

}  // namespace

// A lookahead at the very start is a second condition on the whole string.
Automaton compile_pattern(std::string_view pattern, Budget& budget) {
    using Kind = Expression::Kind;
    Expression whole = parse_pattern(pattern);
    std::vector<Expression> lookaheads;
    std::vector<Expression>& parts = whole.parts;
    while (parts.size() > 1 && parts[0].kind == Kind::Start &&
           (parts[1].kind == Kind::Ahead || parts[1].kind == Kind::NotAhead)) {
        lookaheads.push_back(std::move(parts[1]));
        parts.erase(parts.begin() + 1);
    }
    Automaton automaton = PatternSearch(whole, budget).determinise();
    for (Expression& lookahead : lookaheads) {
        const bool negated = std::exchange(lookahead.kind, Kind::Sequence) == Kind::NotAhead;
        lookahead.parts.insert(lookahead.parts.begin(), {Kind::Start});
        const Automaton found = PatternSearch(lookahead, budget).determinise();
        automaton = intersect(automaton, negated ? complement(found, budget) : found, budget);
    }
    return automaton;
}

}  // namespace tandem::grammar
