// What the lookaheads that a match has passed still ask of the rest of the text.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "text/grammar/automaton.h"

namespace tandem::grammar {

// A condition is a set of automaton states, all of which must accept the rest of the text. It is a state of the
// intersection of those automata, which is built only as far as it is reached.
class Conditions {
public:
    static constexpr int none = 0;  // any text meets this condition

    explicit Conditions(Budget& budget);

    // Keeps an automaton and returns its start, for `with`. Returns nothing if it accepts no text.
    std::optional<int> add(Automaton automaton);
    // Returns the condition that also asks for the automaton that starts at `start`.
    int with(int condition, int start);

    // Each arc leads to the condition that remains after its character. Any other character breaks the condition.
    const std::vector<Automaton::Arc>& arcs(int condition);
    [[nodiscard]] bool met_at_end(int condition) const;

private:
    struct Condition {
        const StateKey* states;
        std::optional<std::vector<Automaton::Arc>> arcs{};
    };

    [[nodiscard]] bool accepts_everything(int state) const;
    int identify(StateKey states);

    Budget& budget_;
    std::vector<Automaton::State> states_;  // of all the automata, renumbered
    std::map<StateKey, int> ids_;
    std::deque<Condition> conditions_;
};

}  // namespace tandem::grammar
