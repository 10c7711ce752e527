#include "text/grammar/schema.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "text/grammar/schema_document.h"
#include "text/grammar/schema_instances.h"

namespace tandem::grammar {
namespace {

constexpr size_t max_properties = 1024;

// Merges the plain keywords of each conjunction into a shape. A conjunction that is met again is the same place, which
// is what ends a recursive schema.
class SchemaReader {
public:
    SchemaReader(const Json& root, Languages& languages) : document_(root, languages.budget), languages_(languages) {
        place_of({&root});
    }

    Schema read() {
        Schema schema;
        std::vector<std::pair<const Json*, PlaceId>> overlaps;
        while (schema.places.size() < unread_.size()) {
            const Alternatives alternatives = std::move(unread_[schema.places.size()]);
            std::vector<Shape>& shapes = schema.places.emplace_back();
            for (const Conjunction& parts : alternatives) shapes.push_back(merge(parts));
            for (auto& [owner, common] : document_.take_overlaps()) {
                overlaps.emplace_back(owner, unread_.size());
                unread_.push_back(std::move(common));
            }
        }
        keep_what_has_instances(schema, languages_);
        for (const auto& [owner, common] : overlaps) {
            if (schema.places[common].empty()) continue;
            document_.refuse_at(owner, "has branches that one value can match together: use anyOf");
        }
        if (schema.places[0].empty()) refuse("no value can obey it");
        return schema;
    }

private:
    PlaceId place_of(const Conjunction& schemas) {
        languages_.budget.spend(8 + schemas.size());
        const auto [entry, is_new] = places_.try_emplace(schemas, unread_.size());
        if (is_new) unread_.push_back(document_.expand(schemas));
        return entry->second;
    }

    // Returns the keyword's value in each part that has it.
    Conjunction all(const Conjunction& parts, std::string_view name) {
        Conjunction values;
        for (const Json* part : parts) {
            if (const Json* value = document_.keyword(part, name)) values.push_back(value);
        }
        return values;
    }

    void expect(bool holds, const Json* node, std::string_view kind) const {
        if (!holds) document_.refuse_at(node, fmt::format("must be {}", kind));
    }

    const std::string& string_at(const Json* node) const {
        expect(node->is_string(), node, "a string");
        const auto& string = node->get_ref<const std::string&>();
        languages_.budget.spend(4 + string.size() / 8);
        return string;
    }

    bool is_set(const Json* part, std::string_view name) {
        const Json* flag = document_.keyword(part, name);
        return flag != nullptr && flag->is_boolean() && flag->get<bool>();
    }

    CountRange counts(const Conjunction& parts, std::string_view least, std::string_view most) {
        const auto count_at = [&](const Json* node) {
            const long double count = type_of(*node) == number_type ? number_of(*node) : -1;
            expect(count >= 0 && count == std::floor(count), node, "a count");
            return static_cast<uint32_t>(std::min<long double>(count, unbounded));
        };
        CountRange range;
        for (const Json* node : all(parts, least)) range.least = std::max(range.least, count_at(node));
        for (const Json* node : all(parts, most)) range.most = std::min(range.most, count_at(node));
        return range;
    }

    Shape merge(const Conjunction& parts) {
        languages_.budget.spend(128);
        Shape shape;
        for (const Json* part : parts) merge_types(part, shape);
        merge_values(parts, shape);
        if ((shape.types & number_type) != 0) merge_numbers(parts, shape);
        if ((shape.types & string_type) != 0) merge_strings(parts, shape);
        if ((shape.types & array_type) != 0) merge_arrays(parts, shape);
        if ((shape.types & object_type) != 0) merge_objects(parts, shape);
        return shape;
    }

    void merge_types(const Json* part, Shape& shape) {
        const Json* type = document_.keyword(part, "type");
        if (type == nullptr) return;
        expect(type->is_string() || type->is_array(), type, "a type or an array of types");
        static constexpr std::array<std::string_view, 7> type_names{"null",  "boolean", "number", "string",
                                                                    "array", "object",  "integer"};
        constexpr unsigned integer_type = 64;
        unsigned types = is_set(part, "nullable") ? null_type : 0U;
        for (const Json& name : *type) {
            const auto found = std::find(type_names.begin(), type_names.end(), string_at(&name));
            expect(found != type_names.end(), &name, "one of JSON Schema's seven types");
            types |= 1U << (found - type_names.begin());
        }
        if ((types & (integer_type | number_type)) == integer_type) shape.range.whole = true;
        shape.types &= (types & integer_type) != 0 ? types | number_type : types;
    }

    void merge_values(const Conjunction& parts, Shape& shape) {
        const auto narrow = [&](Conjunction values) {
            shape.values = shape.values ? values_in_both(*shape.values, values, languages_.budget) : std::move(values);
        };
        for (const Json* value : all(parts, "const")) narrow({value});
        for (const Json* list : all(parts, "enum")) {
            expect(list->is_array(), list, "an array");
            languages_.budget.spend(2 * list->size());
            Conjunction values;
            for (const Json& value : *list) values.push_back(&value);
            narrow(std::move(values));
        }
        if (!shape.values) return;
        unsigned types = 0;
        for (const Json* value : *shape.values) types |= type_of(*value);
        shape.types &= types;
    }

    void merge_numbers(const Conjunction& parts, Shape& shape) {
        const auto narrow = [&](long double& end, int side, std::string_view closed, std::string_view open) {
            for (const Json* part : parts) {
                for (const std::string_view name : {closed, open}) {
                    const Json* bound = document_.keyword(part, name);
                    // In draft 4 the exclusive keyword is a flag on the other one.
                    if (bound == nullptr || (name == open && bound->is_boolean())) continue;
                    expect(type_of(*bound) == number_type, bound, "a number");
                    long double value = number_of(*bound);
                    // An integer beyond 64 bits has been rounded, perhaps outwards.
                    if (name == open || is_set(part, open) || bound->is_binary()) {
                        value = std::nextafter(value, side * HUGE_VALL);
                    }
                    end = side > 0 ? std::max(end, value) : std::min(end, value);
                }
            }
        };
        narrow(shape.range.low, 1, "minimum", "exclusiveMinimum");
        narrow(shape.range.high, -1, "maximum", "exclusiveMaximum");
        if (!shape.values) shape.numbers = languages_.numbers(shape.range);
    }

    void merge_strings(const Conjunction& parts, Shape& shape) {
        shape.length = counts(parts, "minLength", "maxLength");
        shape.text = languages_.any_text();
        const auto narrow = [&](const Json* node, const std::string& pattern, bool beside_format) {
            try {
                shape.text = languages_.both(shape.text, beside_format ? languages_.pattern_beside_format(pattern)
                                                                       : languages_.pattern(pattern));
            } catch (const InputError& error) {
                document_.refuse_at(node, fmt::format("cannot be enforced: {}", error.what()));
            }
        };
        for (const Json* format : all(parts, "format")) {
            // An unknown format is an annotation, as JSON Schema says.
            if (const std::optional<std::string> pattern = pattern_of_format(string_at(format)))
                narrow(format, *pattern, false);
        }
        const bool has_format = shape.text != languages_.any_text();
        for (const Json* pattern : all(parts, "pattern")) narrow(pattern, string_at(pattern), has_format);
        // A counter alone cannot tell whether a pattern leaves room to reach the least length.
        if (shape.text != languages_.any_text() && !shape.text->empty() &&
            shape.length.least > shape.text->states[0].distance) {
            Budget& budget = languages_.budget;
            shape.text =
                languages_.keep(intersect(*shape.text, of_length(shape.length.least, unbounded, budget), budget));
        }
    }

    void merge_arrays(const Conjunction& parts, Shape& shape) {
        shape.items = counts(parts, "minItems", "maxItems");
        for (size_t index = 0;; ++index) {
            Conjunction item;
            bool listed = false;
            for (const Json* part : parts) {
                const Json* first = document_.keyword(part, "prefixItems");
                const Json* rest = document_.keyword(part, "items");
                if (first == nullptr && rest != nullptr && rest->is_array()) {
                    first = std::exchange(rest, document_.keyword(part, "additionalItems"));
                }
                expect(first == nullptr || first->is_array(), first, "an array of schemas");
                if (first != nullptr && index < first->size()) {
                    listed = true;
                    item.push_back(&(*first)[index]);
                } else if (rest != nullptr) {
                    item.push_back(rest);
                }
            }
            shape.other_items = place_of(item);
            if (!listed) return;
            shape.first_items.push_back(shape.other_items);
        }
    }

    std::set<std::string_view> required_names(const Conjunction& parts) {
        std::set<std::string_view> names;
        for (const Json* list : all(parts, "required")) {
            expect(list->is_array(), list, "an array of names");
            for (const Json& name : *list) names.insert(string_at(&name));
        }
        // A client that dispatches on a discriminator needs that property, even where it has a default.
        for (const Json* name : all(all(parts, "discriminator"), "propertyName")) names.insert(string_at(name));
        return names;
    }

    void merge_objects(const Conjunction& parts, Shape& shape) {
        const std::set<std::string_view> required = required_names(parts);
        std::set<std::string_view> names = required;
        const Conjunction declared = all(parts, "properties");
        for (const Json* properties : declared) {
            expect(properties->is_object(), properties, "an object");
            for (const auto& member : properties->get_ref<const Json::object_t&>()) names.insert(member.first);
        }
        if (names.size() > max_properties) {
            document_.refuse_at(parts.back(), fmt::format("has more than {} properties", max_properties));
        }
        for (const std::string_view name : names) {
            languages_.budget.spend(16 + name.size());
            Conjunction value;
            for (const Json* part : parts) {
                const Json* properties = document_.keyword(part, "properties");
                const Json* schema = properties != nullptr ? document_.keyword(properties, name) : nullptr;
                if (schema == nullptr) schema = document_.keyword(part, "additionalProperties");
                if (schema != nullptr) value.push_back(schema);
            }
            shape.properties.push_back({std::string(name), place_of(value), required.contains(name)});
        }

        const Conjunction others = all(parts, "additionalProperties");
        shape.other_values = place_of(others);
        shape.open = declared.empty() || !others.empty();
        for (const Json* other : others) shape.open &= !other->is_boolean() || other->get<bool>();
        if (const Conjunction key = all(parts, "propertyNames"); !key.empty()) shape.names = place_of(key);
        merge_member_counts(parts, required.size(), shape);
    }

    // A map may repeat a key, so only its first member is sure to count.
    void merge_member_counts(const Conjunction& parts, size_t required, Shape& shape) {
        shape.members = counts(parts, "minProperties", "maxProperties");
        const bool is_map = shape.open && shape.properties.empty();
        if (shape.members.least > (is_map ? 1 : required)) {
            document_.refuse_at(all(parts, "minProperties").front(), "is supported only as 1, on a map");
        }
        if (!is_map && shape.members.most < (shape.open ? unbounded : shape.properties.size())) {
            document_.refuse_at(all(parts, "maxProperties").front(), "is supported only on a map");
        }
    }

    SchemaDocument document_;
    Languages& languages_;
    std::map<Conjunction, PlaceId> places_;
    std::vector<Alternatives> unread_;  // by place
};

}  // namespace

unsigned type_of(const Json& value) {
    if (value.is_null()) return null_type;
    if (value.is_boolean()) return boolean_type;
    if (value.is_string()) return string_type;
    if (value.is_structured()) return value.is_array() ? array_type : object_type;
    return number_type;
}

Schema read_schema(const Json& document, Languages& languages) { return SchemaReader(document, languages).read(); }

}  // namespace tandem::grammar
