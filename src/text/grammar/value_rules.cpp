#include "text/grammar/value_rules.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include "base/json_writer.h"

namespace tandem::grammar {
namespace {

// Without a limit, a model that cannot go on writes white space until its tokens run out.
constexpr uint32_t max_indent = 48;

Action count_within(CountRange range) {
    return {Action::Kind::Count, range.most, range.most == unbounded ? range.least : range.most};
}

}  // namespace

uint32_t add_gap_rule(Network& network) {
    const uint32_t gap = network.rule();
    const Node indent = network.either({Network::exit()});
    const Node blank = network.node();
    network.add(indent, count_within({0, max_indent}), blank);
    network.add(blank, symbols_of(" \t"), indent);
    network.link(
        network.rule(gap).entry,
        network.words({{"", Network::exit()}, {" ", Network::exit()}, {"\n", indent}, {"\r\n", indent}}, false));
    return gap;
}

ValueRules::ValueRules(const Schema& schema, Network& network, TextRules& texts)
    : schema_(schema), network_(network), texts_(texts), gap_(add_gap_rule(network)) {}

unsigned ValueRules::types_at(PlaceId place) const {
    unsigned types = 0;
    for (const Shape& shape : schema_.places[place]) types |= shape.types;
    return types;
}

Node ValueRules::json(PlaceId place, unsigned types, Node next) {
    const auto [entry, is_new] = rules_.try_emplace({place, types});
    if (is_new) {
        entry->second = network_.rule();
        unbuilt_.push_back(entry->first);
    }
    return network_.call(entry->second, next);
}

void ValueRules::finish() {
    while (!unbuilt_.empty()) {
        const auto [place, types] = unbuilt_.back();
        unbuilt_.pop_back();
        add_values(network_.rule(rules_[{place, types}]).entry, place, types);
    }
}

Node ValueRules::raw_string(PlaceId place, Node next) {
    const Node entry = network_.node();
    std::vector<Network::Word> listed;
    for (const Shape& shape : schema_.places[place]) {
        if (shape.values) {
            for (const Json* value : *shape.values) {
                if (value->is_string()) listed.emplace_back(value->get_ref<const std::string&>(), next);
            }
        } else if ((shape.types & string_type) != 0) {
            network_.link(entry, network_.call(texts_.rule(*shape.text, Spelling::Raw, shape.length), next));
        }
    }
    network_.link(entry, network_.words(std::move(listed), false));
    return entry;
}

void ValueRules::add_values(Node entry, PlaceId place, unsigned types) {
    const Node exit = Network::exit();
    std::vector<Network::Word> listed;
    for (const Shape& shape : schema_.places[place]) {
        const auto has = [&](unsigned type) { return (shape.types & types & type) != 0; };
        if (shape.values) {
            for (const Json* value : *shape.values) {
                if (has(type_of(*value))) listed.emplace_back(python_json(*value), exit);
            }
            continue;
        }
        if (has(null_type)) listed.emplace_back("null", exit);
        if (has(boolean_type)) listed.insert(listed.end(), {{"true", exit}, {"false", exit}});
        if (has(number_type)) network_.link(entry, network_.call(texts_.rule(*shape.numbers, Spelling::Raw), exit));
        if (has(string_type)) {
            const uint32_t inside = texts_.rule(*shape.text, Spelling::Escaped, shape.length);
            listed.emplace_back("\"", network_.call(inside, network_.literal("\"", exit)));
        }
        if (has(array_type)) listed.emplace_back("[", array(shape));
        if (has(object_type)) listed.emplace_back("{", object(shape));
    }
    network_.link(entry, network_.words(std::move(listed), false));
}

// The first items are spelled out, and the counter counts those after them.
Node ValueRules::array(const Shape& shape) {
    const Node close = gap(network_.literal("]", Network::exit()));
    const auto item = [&](PlaceId place, bool is_first, Node next) {
        return network_.literal(is_first ? "" : ",", gap(json(place, any_type, next)));
    };
    const CountRange items = shape.items;
    const uint32_t spelled = std::min<size_t>(std::max<size_t>(shape.first_items.size(), 1), items.most);

    Node next = network_.node();
    const CountRange others{items.least - std::min(items.least, spelled),
                            items.most == unbounded ? unbounded : items.most - spelled};
    network_.add(next, Action{Action::Kind::AtLeast, others.least}, close);
    if (others.most > 0) network_.add(next, count_within(others), item(shape.other_items, false, next));
    for (uint32_t i = spelled; i-- > 0;) {
        next = item(i < shape.first_items.size() ? shape.first_items[i] : shape.other_items, i == 0, next);
        if (i >= items.least) next = network_.either({next, close});
    }
    return next;
}

Node ValueRules::object(const Shape& shape) {
    const Node after_value = network_.node();
    const Members keys = members(shape, shape.other_keys, Spelling::Escaped, [&](PlaceId value) {
        return network_.literal(":", gap(json(value, any_type, after_value)));
    });
    const Node member = gap(network_.literal("\"", keys.key));
    const Node close = network_.then(keys.complete, gap(network_.literal("}", Network::exit())));
    network_.link(after_value, close);
    network_.add(after_value, keys.room, network_.literal(",", member));
    return network_.either({close, network_.then(keys.room, member)});
}

// The counter counts a map's members, or else the required ones.
ValueRules::Members ValueRules::members(const Shape& shape, const Automaton* other_keys, Spelling spelling,
                                        const std::function<Node(PlaceId)>& after_key) {
    using Kind = Action::Kind;
    std::vector<Network::Word> declared;
    uint32_t required = 0;
    for (const Property& property : shape.properties) {
        if (schema_.places[property.value].empty()) continue;
        Node next = after_key(property.value);
        if (property.required) {
            next = network_.then({Kind::Count, unbounded, unbounded}, next);
            ++required;
        }
        declared.emplace_back(spelling == Spelling::Raw ? property.name + '"' : quote_json(property.name).substr(1),
                              next);
    }
    const auto count = static_cast<uint32_t>(declared.size());
    Members result{network_.words(std::move(declared), true), {Kind::Unmarked, 0, count}, {Kind::AtLeast, required}};
    if (other_keys == nullptr) return result;

    const Node after_other = network_.literal("\"", after_key(shape.other_values));
    result.key = network_.either({result.key, network_.call(texts_.rule(*other_keys, spelling), after_other)});
    result.room = {};
    if (shape.properties.empty()) {
        result.room = count_within(shape.members);
        result.complete.a = shape.members.least;
    }
    return result;
}

}  // namespace tandem::grammar
