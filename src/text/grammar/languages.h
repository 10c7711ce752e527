// The automata of one request, each built once.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "text/grammar/numbers.h"
#include "text/grammar/pattern.h"

namespace tandem::grammar {

// The results live as long as this does, so an address identifies one.
class Languages {
public:
    const Automaton* keep(Automaton automaton) { return &kept_.emplace_back(std::move(automaton)); }

    const Automaton* pattern(const std::string& pattern) {
        budget.spend(pattern.size());
        const Automaton*& known = patterns_[pattern];
        return known != nullptr ? known : known = keep(compile_pattern(pattern, budget));
    }

    // A known format already narrows a string to its usual spellings. A pattern beside it that has too many states, as
    // zod's for host names does, is therefore enforced on short strings and not refused.
    const Automaton* pattern_beside_format(const std::string& source) {
        constexpr uint32_t short_length = 64;
        const Automaton*& known = beside_formats_[source];
        try {
            return known != nullptr ? known : known = pattern(source);
        } catch (const InputError&) {
            return known = keep(compile_pattern(source, budget, short_length));
        }
    }

    const Automaton* any_text() { return pattern(""); }

    const Automaton* numbers(NumberRange range) {
        const Automaton*& known = numbers_[range];
        return known != nullptr ? known : known = keep(spell_numbers(range, budget));
    }

    const Automaton* both(const Automaton* a, const Automaton* b) {
        if (a == any_text() || b == any_text()) return a == any_text() ? b : a;
        return keep(intersect(*a, *b, budget));
    }

    Budget budget;

private:
    std::deque<Automaton> kept_;
    std::map<std::string, const Automaton*> patterns_, beside_formats_;
    std::map<NumberRange, const Automaton*> numbers_;
};

}  // namespace tandem::grammar
