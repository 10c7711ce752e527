// The rules that read the values of one schema.
#pragma once

#include <functional>

#include "text/grammar/text_rules.h"

namespace tandem::grammar {

// Adds the rule for the white space between JSON tokens: none, one space, or a line break and an indent.
uint32_t add_gap_rule(Network& network);

class ValueRules {
public:
    // These read the keys of an object in any order, and each declared key at most once. They use the current call's
    // counter and marks.
    struct Members {
        Node key;         // from after its opening quote
        Action room;      // must be passed before each member's first byte
        Action complete;  // must be passed before the object's end
    };

    ValueRules(const Schema& schema, Network& network, TextRules& texts);

    // Reads a value of one of `types` as JSON. The place must have such a value.
    Node json(PlaceId place, unsigned types, Node next);
    // Reads a string as its bare text. The place must have one.
    Node raw_string(PlaceId place, Node next);
    // `after_key` returns what follows a key's closing quote. `other_keys` may be null.
    Members members(const Shape& shape, const Automaton* other_keys, Spelling spelling,
                    const std::function<Node(PlaceId)>& after_key);

    [[nodiscard]] unsigned types_at(PlaceId place) const;
    // Adds the edges of the rules that `json` has called so far.
    void finish();

private:
    void add_values(Node entry, PlaceId place, unsigned types);
    Node array(const Shape& shape);
    Node object(const Shape& shape);
    Node gap(Node next) { return network_.call(gap_, next); }

    const Schema& schema_;
    Network& network_;
    TextRules& texts_;
    uint32_t gap_;
    std::map<std::pair<PlaceId, unsigned>, uint32_t> rules_;
    std::vector<std::pair<PlaceId, unsigned>> unbuilt_;
};

}  // namespace tandem::grammar
