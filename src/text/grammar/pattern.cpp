#include "text/grammar/pattern.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/grammar/conditions.h"
#include "text/grammar/pattern_syntax.h"

namespace tandem::grammar {
namespace {

// Thompson's automaton for an expression, and the subset construction on it. A lookahead is compiled to an automaton of
// its own, or to the complement, and a thread of the search that passes it carries it along as a condition.
class PatternSearch {
public:
    // Where a match may start. A lookahead matches from the place at which it stands, and ^ holds only at the text's
    // start.
    enum class From { Anywhere, TextStart, MidText };

    PatternSearch(const Expression& expression, From from, Budget& budget)
        : budget_(budget), conditions_(budget), sees_start_(from != From::MidText) {
        add({Kind::Characters, &anything_, {all_matched}});
        start_ = build(expression, all_matched);
        if (from == From::Anywhere) {
            const int skip = add({Kind::Characters, &anything_, {}});
            start_ = add({Kind::Choice, nullptr, {skip, start_}});
            places_[skip].next = {start_};
        }
        for (int place = 0; place < std::ssize(places_); ++place) threads_.push_back({place, Conditions::none});
    }

    // Keeps only the texts that `texts`, which is not empty, accepts too.
    void restrict_to(Automaton texts) {
        if (const std::optional<int> start = conditions_.add(std::move(texts)))
            start_ = thread_at(start_, conditions_.with(Conditions::none, *start));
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
        const Expression* source;
        std::vector<int> next;
    };

    // A key is a set of threads. One without a condition has the number of its place.
    struct Thread {
        int place, condition;
        int visit = 0;
    };

    int add(Place place) {
        budget_.spend(64);
        places_.push_back(std::move(place));
        return static_cast<int>(places_.size()) - 1;
    }

    int build(const Expression& expression, int next) {
        budget_.spend(1);
        switch (expression.kind) {
            case Kind::Sequence:
                for (size_t i = expression.parts.size(); i-- > 0;) next = build(expression.parts[i], next);
                return next;
            case Kind::Choice: {
                std::vector<int> branches;
                for (const Expression& part : expression.parts) branches.push_back(build(part, next));
                return add({Kind::Choice, nullptr, std::move(branches)});
            }
            case Kind::Repeat: return build_repeat(expression, next);
            default: return add({expression.kind, &expression, {next}});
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

    int thread_at(int place, int condition) {
        if (condition == Conditions::none) return place;
        budget_.spend(4);
        const auto [entry, is_new] = conditional_.try_emplace({place, condition}, static_cast<int>(threads_.size()));
        if (is_new) {
            budget_.spend(16);
            threads_.push_back({place, condition});
        }
        return entry->second;
    }

    // Returns the start of the automaton for the rest of the text, or nothing if the lookahead can never hold.
    std::optional<int> compile_lookahead(const Expression& lookahead, bool at_start) {
        const auto [entry, is_new] = lookaheads_.try_emplace({&lookahead, at_start});
        if (!is_new) return entry->second;
        Automaton rest =
            PatternSearch(lookahead.parts.front(), at_start ? From::TextStart : From::MidText, budget_).determinise();
        if (lookahead.kind == Kind::NotAhead) rest = complement(rest, budget_);
        return entry->second = conditions_.add(std::move(rest));
    }

    // Finds the threads that read a character in the epsilon closure of `key`. The empty key is the search's start.
    std::vector<int> closure(const StateKey& key, bool at_end) {
        ++visit_;
        const bool at_start = key.empty() && sees_start_;
        std::vector<int> readers;
        std::vector<int> open = key.empty() ? StateKey{start_} : key;
        while (!open.empty()) {
            budget_.spend(1);
            const int id = open.back();
            open.pop_back();
            if (std::exchange(threads_[id].visit, visit_) == visit_) continue;
            const Place& place = places_[threads_[id].place];
            const int condition = threads_[id].condition;
            if (place.kind == Kind::Characters) {
                readers.push_back(id);
            } else if (place.kind == Kind::Ahead || place.kind == Kind::NotAhead) {
                if (const std::optional<int> start = compile_lookahead(*place.source, at_start))
                    open.push_back(thread_at(place.next[0], conditions_.with(condition, *start)));
            } else if (place.kind == Kind::Choice || (place.kind == Kind::Start ? at_start : at_end)) {
                for (const int next : place.next) open.push_back(thread_at(next, condition));
            }
        }
        return readers;
    }

    // Returns the arcs from the readers to their next threads. They may overlap.
    std::vector<Automaton::Arc> moves_of(const std::vector<int>& readers) {
        std::vector<Automaton::Arc> moves;
        for (const int reader : readers) {
            const Place& place = places_[threads_[reader].place];
            const std::vector<Automaton::Arc>& allowed = conditions_.arcs(threads_[reader].condition);
            for (const CharRange range : place.source->characters) {
                budget_.spend(3 + allowed.size());
                for (const Automaton::Arc& arc : allowed) {
                    const CharRange both{std::max(range.low, arc.range.low), std::min(range.high, arc.range.high)};
                    if (both.low <= both.high) moves.push_back({both, thread_at(place.next[0], arc.to)});
                }
            }
        }
        return moves;
    }

    bool expand(const StateKey& key, const AddArc& add_arc) {
        std::vector<int> readers = closure(key, false);
        if (threads_[all_matched].visit == visit_) readers = {all_matched};
        const std::vector<Automaton::Arc> moves = moves_of(readers);
        std::vector<int> cuts;
        for (const auto& [range, to] : moves)
            cuts.insert(cuts.end(), {static_cast<int>(range.low), static_cast<int>(range.high) + 1});
        sort_distinct(cuts);
        for (size_t i = 0; i + 1 < cuts.size(); ++i) {
            budget_.spend(moves.size() / 4);
            const CharRange piece{static_cast<char32_t>(cuts[i]), static_cast<char32_t>(cuts[i + 1] - 1)};
            StateKey targets;
            for (const auto& [range, to] : moves) {
                if (range.low <= piece.low && piece.low <= range.high) targets.push_back(to);
            }
            sort_distinct(targets);
            if (!targets.empty()) add_arc(piece, targets);
        }
        return std::ranges::any_of(closure(key, true), [&](int id) {
            return threads_[id].place == all_matched && conditions_.met_at_end(threads_[id].condition);
        });
    }

    static void sort_distinct(std::vector<int>& values) {
        std::sort(values.begin(), values.end());
        values.erase(std::unique(values.begin(), values.end()), values.end());
    }

    const Expression anything_{Kind::Characters, {{0, last_code_point}}};
    Budget& budget_;
    Conditions conditions_;
    const bool sees_start_;
    std::vector<Place> places_;
    int start_ = 0;
    std::vector<Thread> threads_;
    std::map<std::pair<int, int>, int> conditional_;  // the threads with a condition, by place and condition
    std::map<std::pair<const Expression*, bool>, std::optional<int>> lookaheads_;
    int visit_ = 0;
};

}  // namespace

Automaton compile_pattern(std::string_view pattern, Budget& budget, uint32_t max_length) {
    const Expression whole = parse_pattern(pattern);
    PatternSearch search(whole, PatternSearch::From::Anywhere, budget);
    if (max_length != unbounded) search.restrict_to(of_length(0, max_length, budget));
    return search.determinise();
}

}  // namespace tandem::grammar
