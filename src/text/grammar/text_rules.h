// Turns a set of strings into a rule that reads their bytes.
#pragma once

#include <map>
#include <tuple>

#include "text/grammar/network.h"
#include "text/grammar/schema.h"

namespace tandem::grammar {

enum class Spelling {
    Raw,      // UTF-8
    Escaped,  // as between the quotes of a JSON string
};

// No rule reads a byte that is not part of a whole character, or half of a surrogate pair.
class TextRules {
public:
    explicit TextRules(Network& network) : network_(network) {}

    // `strings` must hold a string of that `length`. Unless it is the set of all strings, none may be too short.
    uint32_t rule(const Automaton& strings, Spelling spelling, CountRange length = {});

private:
    // How a number is written as a fixed count of symbols.
    enum class Digits { Utf8Lead, Utf8, Hexadecimal };

    void add_state(const Automaton& strings, int state, const std::vector<Node>& nodes, Spelling spelling,
                   CountRange length);
    void add_characters(Node from, const std::vector<CharRange>& ranges, Spelling spelling, Node to);
    void add_escapes(Node from, const std::vector<CharRange>& ranges, Node to);
    void add_number(Node from, CharRange range, Digits digits, int count, Node to);
    Node any_number(Digits digits, int count, Node to);

    Network& network_;
    std::map<std::tuple<const Automaton*, Spelling, CountRange>, uint32_t> rules_;
    std::map<std::tuple<Digits, int, Node>, Node> any_numbers_;
};

}  // namespace tandem::grammar
