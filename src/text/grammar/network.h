// A grammar as a graph that reads bytes: a recursive transition network with a counter and a set of marks in each call.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tandem::grammar {

// A symbol is a byte, the chat format's call token, or any of its end tokens.
using Symbol = uint16_t;
constexpr Symbol call_symbol = 256;
constexpr Symbol end_symbol = 257;
constexpr size_t symbol_count = 258;
using Symbols = std::bitset<symbol_count>;

using Node = uint32_t;

// What an edge does. Only Read takes a symbol.
struct Action {
    enum class Kind : uint8_t {
        Pass,
        Read,      // a symbol of set `a`
        Call,      // runs rule `a`, whose counter starts at 0, with no marks
        Return,    // from the innermost call
        Count,     // if the counter is below `a`, adds 1, but stays at `b` at most
        AtLeast,   // if the counter has reached `a`
        Unmarked,  // if one of the marks from `a` to before `b` is not set
        Mark,      // sets mark `a`
    };

    Kind kind = Kind::Pass;
    uint32_t a = 0, b = 0;
};

// The builder must ensure that every loop reads a symbol, and that a path which has read a symbol can be finished.
// Networks are built backwards: most functions take the node that follows and return the one to start at.
class Network {
public:
    struct Edge {
        Action action;
        Node to;
        uint32_t sibling;  // the node's next edge, or 0
    };
    struct Rule {
        Node entry;
        Symbols first{};  // all of them, if it can return without reading
    };
    using Word = std::pair<std::string, Node>;

    Network();

    Node node();
    void add(Node from, Action action, Node to);
    void add(Node from, const Symbols& symbols, Node to);
    void link(Node from, Node to) { add(from, Action{}, to); }
    // Adds a rule. Its entry is a new node, to which the caller adds edges.
    uint32_t rule();

    Node then(Action action, Node next);
    Node either(std::initializer_list<Node> nodes);
    Node call(uint32_t rule, Node next) { return then({Action::Kind::Call, rule}, next); }
    Node symbol(Symbol symbol, Node next);
    Node literal(std::string_view bytes, Node next);
    // Adds a trie that leads each word to its node. With `once`, no word may be a prefix of another, and each can be
    // read only once in a call.
    Node words(std::vector<Word> words, bool once);
    [[nodiscard]] static Node exit() { return 0; }

    // Call after the last edge is added.
    void finish();

    [[nodiscard]] uint32_t first_edge(Node node) const { return first_edges_[node]; }
    [[nodiscard]] const Edge& edge(uint32_t index) const { return edges_[index]; }
    [[nodiscard]] const Rule& rule(uint32_t index) const { return rules_[index]; }
    [[nodiscard]] const Symbols& symbols(uint32_t index) const { return sets_[index]; }

private:
    void add_words(Node from, const std::vector<Word>& words, uint32_t begin, uint32_t end, size_t offset, bool once);
    [[nodiscard]] Symbols first_symbols(Node node) const;

    std::vector<uint32_t> first_edges_;
    std::vector<Edge> edges_;
    std::vector<Rule> rules_;
    std::vector<Symbols> sets_;  // the first ones hold one symbol each
    std::unordered_map<Symbols, uint32_t> set_ids_;
};

Symbols symbols_of(std::string_view bytes);

}  // namespace tandem::grammar
