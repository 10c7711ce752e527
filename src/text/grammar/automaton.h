// Sets of strings, as deterministic automata over code points.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"

namespace tandem::grammar {

constexpr char32_t last_code_point = 0x10ffff;
constexpr uint32_t unbounded = std::numeric_limits<uint32_t>::max();

struct CharRange {
    char32_t low, high;  // both included
};

// State 0 is the start, and every state can reach an accepting one. The empty set has no states.
struct Automaton {
    struct Arc {
        CharRange range;
        int to;
    };
    struct State {
        std::vector<Arc> arcs;  // rising and disjoint
        bool accepting = false;
        uint32_t distance = unbounded;  // the fewest characters to acceptance
    };

    std::vector<State> states;

    [[nodiscard]] bool empty() const { return states.empty(); }
    [[nodiscard]] bool matches(std::string_view text) const;
};

// Calls `visit(range, a's target, b's target)` for each range that has an arc in both lists, in rising order.
template <class Visit>
void for_each_overlap(const std::vector<Automaton::Arc>& a, const std::vector<Automaton::Arc>& b, const Visit& visit) {
    for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
        const CharRange both{std::max(x->range.low, y->range.low), std::min(x->range.high, y->range.high)};
        if (both.low <= both.high) visit(both, x->to, y->to);
        ++(x->range.high < y->range.high ? x : y);
    }
}

// Builds the automaton whose states are the keys that `start` reaches. `expand` adds a key's arcs in rising order, and
// says whether it accepts.
using StateKey = std::vector<int>;
using AddArc = std::function<void(CharRange, const StateKey&)>;
Automaton explore(const StateKey& start, const std::function<bool(const StateKey&, const AddArc&)>& expand,
                  Budget& budget);

Automaton intersect(const Automaton& a, const Automaton& b, Budget& budget);
Automaton unite(const Automaton& a, const Automaton& b, Budget& budget);
Automaton complement(const Automaton& automaton, Budget& budget);
Automaton of_length(uint32_t least, uint32_t most, Budget& budget);
Automaton one_of_words(std::vector<std::string> words, Budget& budget);

}  // namespace tandem::grammar
