// Runs a network, by building the states of a deterministic automaton as they are needed.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/network.h"

namespace tandem::grammar {

// A state is a set of threads, one for each reading of the symbols so far. Beyond max_threads readings are dropped.
// That narrows what may follow and never widens it, and any one thread can be finished.
class Matcher {
public:
    using State = int32_t;
    static constexpr State dead = 0;
    static constexpr State unknown = -1;
    static constexpr size_t max_threads = 256;

    // The network must outlive this.
    explicit Matcher(const Network& network);

    [[nodiscard]] State start(Node node);
    [[nodiscard]] State known_next(State state, Symbol symbol) const { return table_[state * symbol_count + symbol]; }
    [[nodiscard]] State next(State state, Symbol symbol) {
        const State known = known_next(state, symbol);
        return known != unknown ? known : find_next(state, symbol);
    }
    [[nodiscard]] State next(State state, std::string_view bytes);

    // The count grows by about one for each edge that is tried.
    [[nodiscard]] uint64_t work() const { return work_; }
    // If the tables have grown large, forgets all states but this one, and returns its new number.
    [[nodiscard]] State tidy(State state);

private:
    struct Thread {
        Node node = 0;
        uint32_t counter = 0;
        uint32_t marks = 0;   // in `marks_`
        uint32_t caller = 0;  // in `callers_`: the thread that a Return resumes

        auto operator<=>(const Thread&) const = default;
    };

    // Interns byte strings, and numbers them in the order in which they are met.
    struct Numbering {
        std::unordered_map<std::string, uint32_t> numbers;
        std::vector<const std::string*> strings;

        uint32_t number(std::string string);
    };

    State find_next(State state, Symbol symbol);
    void follow(Thread thread, Symbol symbol);
    bool tell_apart(const Symbols& symbols, Symbol symbol);
    bool obey(Action action, Thread& thread);
    State state_of(std::vector<Thread>& threads);
    [[nodiscard]] static std::string pack(const Thread* threads, size_t count);
    [[nodiscard]] static Thread unpack(const std::string& threads, size_t index);

    const Network* network_;
    Numbering states_, callers_, marks_;
    std::vector<State> table_;
    size_t kept_entries_ = 0;
    uint64_t work_ = 0;
    // These belong to the transition that is being computed.
    std::vector<Thread> reached_;
    Symbols alike_;  // the symbols that every edge so far has treated as it did this one
};

}  // namespace tandem::grammar
