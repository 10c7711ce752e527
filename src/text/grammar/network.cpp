#include "text/grammar/network.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::grammar {
namespace {

constexpr size_t max_edges = 1'000'000;

}  // namespace

Network::Network() : edges_(1) {
    for (size_t symbol = 0; symbol < symbol_count; ++symbol) sets_.push_back(Symbols().set(symbol));
    add(node(), Action{Action::Kind::Return}, exit());
}

Node Network::node() {
    first_edges_.push_back(0);
    return static_cast<Node>(first_edges_.size() - 1);
}

void Network::add(Node from, Action action, Node to) {
    if (edges_.size() > max_edges) refuse("too large to enforce: its grammar has over {} edges", max_edges);
    edges_.push_back({action, to, std::exchange(first_edges_[from], edges_.size())});
}

void Network::add(Node from, const Symbols& symbols, Node to) {
    if (symbols.none()) return;
    const auto [entry, is_new] = set_ids_.try_emplace(symbols, sets_.size());
    if (is_new) sets_.push_back(symbols);
    add(from, Action{Action::Kind::Read, entry->second}, to);
}

uint32_t Network::rule() {
    rules_.push_back({node()});
    return static_cast<uint32_t>(rules_.size() - 1);
}

Node Network::then(Action action, Node next) {
    const Node from = node();
    add(from, action, next);
    return from;
}

Node Network::either(std::initializer_list<Node> nodes) {
    const Node from = node();
    for (const Node to : nodes) link(from, to);
    return from;
}

Node Network::symbol(Symbol symbol, Node next) { return then({Action::Kind::Read, symbol}, next); }

Node Network::literal(std::string_view bytes, Node next) {
    for (size_t i = bytes.size(); i-- > 0;) next = symbol(static_cast<uint8_t>(bytes[i]), next);
    return next;
}

Node Network::words(std::vector<Word> words, bool once) {
    std::sort(words.begin(), words.end());
    words.erase(std::unique(words.begin(), words.end()), words.end());
    const auto count = static_cast<uint32_t>(words.size());
    for (uint32_t i = 0; i < count && once; ++i) words[i].second = then({Action::Kind::Mark, i}, words[i].second);
    const Node root = node();
    add_words(root, words, 0, count, 0, once);
    return once ? then({Action::Kind::Unmarked, 0, count}, root) : root;
}

// This recurses only where the trie branches, so a long word needs no stack.
void Network::add_words(Node from, const std::vector<Word>& words, uint32_t begin, uint32_t end, size_t offset,
                        bool once) {
    for (bool branched = false; begin < end;) {
        if (words[begin].first.size() == offset) {
            link(from, words[begin++].second);
            continue;
        }
        const char byte = words[begin].first[offset];
        uint32_t last = begin;
        while (last < end && words[last].first[offset] == byte) ++last;
        branched = branched || last < end;
        Node before = from;
        if (once && branched) add(from, Action{Action::Kind::Unmarked, begin, last}, before = node());
        const Node after = node();
        add(before, Action{Action::Kind::Read, static_cast<uint8_t>(byte)}, after);
        if (last < end) {
            add_words(after, words, std::exchange(begin, last), last, offset + 1, once);
        } else {
            from = after;
            branched = false;
            ++offset;
        }
    }
}

Symbols Network::first_symbols(Node node) const {
    Symbols first;
    for (uint32_t index = first_edges_[node]; index != 0; index = edges_[index].sibling) {
        const auto& [action, to, sibling] = edges_[index];
        if (action.kind == Action::Kind::Return) return first.set();
        if (action.kind == Action::Kind::Read) {
            first |= sets_[action.a];
        } else if (action.kind == Action::Kind::Call) {
            const Rule& called = rules_[action.a];
            first |= called.first.any() ? called.first : first_symbols(called.entry);
        } else {
            first |= first_symbols(to);
        }
    }
    return first;
}

void Network::finish() {
    for (Rule& each : rules_) each.first = first_symbols(each.entry);
    set_ids_.clear();
}

Symbols symbols_of(std::string_view bytes) {
    Symbols symbols;
    for (const char byte : bytes) symbols.set(static_cast<uint8_t>(byte));
    return symbols;
}

}  // namespace tandem::grammar
