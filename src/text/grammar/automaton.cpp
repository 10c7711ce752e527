#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/unicode.h"

namespace tandem::grammar {
namespace {

constexpr size_t max_automaton_states = 20'000;

void measure_distances(std::vector<Automaton::State>& states) {
    std::vector<std::vector<int>> sources(states.size());
    std::vector<int> queue;
    for (int state = 0; state < std::ssize(states); ++state) {
        for (const Automaton::Arc& arc : states[state].arcs) sources[arc.to].push_back(state);
        if (!states[state].accepting) continue;
        states[state].distance = 0;
        queue.push_back(state);
    }
    for (size_t next = 0; next < queue.size(); ++next) {
        for (const int source : sources[queue[next]]) {
            if (states[source].distance != unbounded) continue;
            states[source].distance = states[queue[next]].distance + 1;
            queue.push_back(source);
        }
    }
}

Automaton without_dead_ends(std::vector<Automaton::State> states) {
    measure_distances(states);
    Automaton kept;
    std::vector<int> renamed(states.size(), -1);
    for (size_t state = 0; state < states.size(); ++state) {
        if (states[state].distance == unbounded) continue;
        renamed[state] = static_cast<int>(kept.states.size());
        kept.states.push_back(std::move(states[state]));
    }
    for (Automaton::State& state : kept.states) {
        for (Automaton::Arc& arc : state.arcs) arc.to = renamed[arc.to];
        std::erase_if(state.arcs, [](const Automaton::Arc& arc) { return arc.to < 0; });
    }
    return kept;
}

}  // namespace

bool Automaton::matches(std::string_view text) const {
    if (empty()) return false;
    const State* state = states.data();
    while (!text.empty()) {
        const text::Utf8Char c = text::first_char(text);
        text.remove_prefix(c.size);
        const auto arc = std::partition_point(state->arcs.begin(), state->arcs.end(),
                                              [&](const Arc& earlier) { return earlier.range.high < c.code_point; });
        if (arc == state->arcs.end() || arc->range.low > c.code_point) return false;
        state = &states[arc->to];
    }
    return state->accepting;
}

Automaton explore(const StateKey& start, const std::function<bool(const StateKey&, const AddArc&)>& expand,
                  Budget& budget) {
    std::map<StateKey, int> ids{{start, 0}};
    std::vector<const StateKey*> keys{&ids.begin()->first};
    std::vector<Automaton::State> states;
    const AddArc add = [&](CharRange range, const StateKey& key) {
        budget.spend(8 + key.size());
        // No text holds a surrogate, so such an arc would be a dead end.
        if (range.low >= 0xd800 && range.high <= 0xdfff) return;
        const auto [entry, is_new] = ids.try_emplace(key, static_cast<int>(keys.size()));
        if (is_new) keys.push_back(&entry->first);
        std::vector<Automaton::Arc>& arcs = states.back().arcs;
        if (!arcs.empty() && arcs.back().to == entry->second && arcs.back().range.high + 1 == range.low) {
            arcs.back().range.high = range.high;
        } else {
            arcs.push_back({range, entry->second});
        }
    };
    while (states.size() < keys.size()) {
        if (keys.size() > max_automaton_states) refuse("too complex to enforce: over {} states", max_automaton_states);
        budget.spend(16);
        states.emplace_back();
        states.back().accepting = expand(*keys[states.size() - 1], add);
    }
    return without_dead_ends(std::move(states));
}

Automaton intersect(const Automaton& a, const Automaton& b, Budget& budget) {
    if (a.empty() || b.empty()) return {};
    const auto expand = [&](const StateKey& key, const AddArc& add) {
        const Automaton::State& left = a.states[key[0]];
        const Automaton::State& right = b.states[key[1]];
        budget.spend(left.arcs.size() + right.arcs.size());
        for_each_overlap(left.arcs, right.arcs, [&](CharRange both, int x, int y) { add(both, {x, y}); });
        return left.accepting && right.accepting;
    };
    return explore({0, 0}, expand, budget);
}

Automaton unite(const Automaton& a, const Automaton& b, Budget& budget) {
    if (a.empty() || b.empty()) return a.empty() ? b : a;
    return complement(intersect(complement(a, budget), complement(b, budget), budget), budget);
}

Automaton complement(const Automaton& automaton, Budget& budget) {
    constexpr int outside = -1;
    const auto expand = [&](const StateKey& key, const AddArc& add) {
        char32_t next = 0;
        if (key[0] != outside) {
            for (const Automaton::Arc& arc : automaton.states[key[0]].arcs) {
                if (next < arc.range.low) add({next, arc.range.low - 1}, {outside});
                add(arc.range, {arc.to});
                next = arc.range.high + 1;
            }
        }
        if (next <= last_code_point) add({next, last_code_point}, {outside});
        return key[0] == outside || !automaton.states[key[0]].accepting;
    };
    return explore({automaton.empty() ? outside : 0}, expand, budget);
}

Automaton of_length(uint32_t least, uint32_t most, Budget& budget) {
    const auto expand = [&](const StateKey& key, const AddArc& add) {
        const auto length = static_cast<uint32_t>(key[0]);
        if (length < most) add({0, last_code_point}, {key[0] + (most == unbounded && length == least ? 0 : 1)});
        return length >= least;
    };
    return explore({0}, expand, budget);
}

Automaton one_of_words(std::vector<std::string> words, Budget& budget) {
    std::sort(words.begin(), words.end());
    // A key is a range of the sorted words, and the length of their common prefix.
    const auto expand = [&](const StateKey& key, const AddArc& add) {
        int word = key[0];
        const int end = key[1];
        const int offset = key[2];
        budget.spend(end - word);
        const auto next_of = [&](int i) { return text::first_char(std::string_view(words[i]).substr(offset)); };
        while (word < end && std::ssize(words[word]) == offset) ++word;
        const bool accepting = word > key[0];
        while (word < end) {
            const int first = word;
            const text::Utf8Char c = next_of(first);
            while (word < end && next_of(word).code_point == c.code_point) ++word;
            add({c.code_point, c.code_point}, {first, word, offset + static_cast<int>(c.size)});
        }
        return accepting;
    };
    return explore({0, static_cast<int>(words.size()), 0}, expand, budget);
}

}  // namespace tandem::grammar
