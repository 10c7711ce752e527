// A JSON schema in normal form: each place in a value has a list of shapes, with no references or combinators left.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/grammar/languages.h"

namespace tandem::grammar {

using PlaceId = uint32_t;

enum JsonTypes : unsigned {
    null_type = 1,
    boolean_type = 2,
    number_type = 4,
    string_type = 8,
    array_type = 16,
    object_type = 32,
    any_type = 63,
};

struct CountRange {
    uint32_t least = 0, most = unbounded;

    [[nodiscard]] bool holds(size_t count) const { return count >= least && count <= most; }
    auto operator<=>(const CountRange&) const = default;
};

struct Property {
    std::string name;
    PlaceId value;
    bool required;
};

// Each group of members constrains only the values of its type.
struct Shape {
    unsigned types = any_type;
    std::optional<std::vector<const Json*>> values{};  // from enum and const

    NumberRange range{};
    const Automaton* numbers = nullptr;

    const Automaton* text = nullptr;
    CountRange length{};

    std::vector<PlaceId> first_items{};
    PlaceId other_items = 0;
    CountRange items{};

    std::vector<Property> properties{};
    PlaceId other_values = 0;
    std::optional<PlaceId> names{};
    bool open = true;                       // whether undeclared properties are to be written
    const Automaton* other_keys = nullptr;  // their names, if some can be
    CountRange members{};                   // follows from `required` unless there are no properties
};

// A place is a position in a value, such as the root or one property, and lists the shapes allowed there.
// The root is place 0. Every type and value that is left has an instance, so a place without shapes allows nothing.
struct Schema {
    std::vector<std::vector<Shape>> places;
};

// The result points into `document` and `languages`. Refuses, by name and path, what it cannot enforce.
Schema read_schema(const Json& document, Languages& languages);

unsigned type_of(const Json& value);

}  // namespace tandem::grammar
