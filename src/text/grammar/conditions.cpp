#include "text/grammar/conditions.h"

#include <algorithm>
#include <utility>

namespace tandem::grammar {

Conditions::Conditions(Budget& budget) : budget_(budget) { identify({}); }

std::optional<int> Conditions::add(Automaton automaton) {
    if (automaton.empty()) return std::nullopt;
    const auto start = static_cast<int>(states_.size());
    for (Automaton::State& state : automaton.states) {
        for (Automaton::Arc& arc : state.arcs) arc.to += start;
        states_.push_back(std::move(state));
    }
    return start;
}

int Conditions::with(int condition, int start) {
    StateKey states = *conditions_[condition].states;
    budget_.spend(8 + states.size());
    const auto place = std::ranges::lower_bound(states, start);
    if (accepts_everything(start) || (place != states.end() && *place == start)) return condition;
    states.insert(place, start);
    return identify(std::move(states));
}

const std::vector<Automaton::Arc>& Conditions::arcs(int condition) {
    Condition& known = conditions_[condition];
    if (known.arcs) return *known.arcs;
    std::vector<Automaton::Arc> arcs{{{0, last_code_point}, none}};
    for (const int state : *known.states) {
        const std::vector<Automaton::Arc>& own = states_[state].arcs;
        budget_.spend(arcs.size() + own.size());
        std::vector<Automaton::Arc> narrowed;
        for_each_overlap(arcs, own, [&](CharRange range, int rest, int next) {
            narrowed.push_back({range, with(rest, next)});
        });
        arcs = std::move(narrowed);
    }
    return known.arcs.emplace(std::move(arcs));
}

bool Conditions::met_at_end(int condition) const {
    return std::ranges::all_of(*conditions_[condition].states, [&](int state) { return states_[state].accepting; });
}

// This finds the state in which a lookahead is decided, and the states one step before it. Missing any other costs only
// states of the result.
bool Conditions::accepts_everything(int state) const {
    for (int step = 0; step < 2; ++step) {
        const Automaton::State& here = states_[state];
        if (!here.accepting || here.arcs.size() != 1) return false;
        const Automaton::Arc& arc = here.arcs.front();
        if (arc.range.low != 0 || arc.range.high != last_code_point) return false;
        if (std::exchange(state, arc.to) == arc.to) return true;
    }
    return false;
}

int Conditions::identify(StateKey states) {
    const auto [entry, is_new] = ids_.try_emplace(std::move(states), static_cast<int>(conditions_.size()));
    if (is_new) {
        budget_.spend(32);
        conditions_.push_back({&entry->first});
    }
    return entry->second;
}

}  // namespace tandem::grammar
