#include "text/grammar/schema_instances.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include "base/json_writer.h"

namespace tandem::grammar {
namespace {

bool same_value(const Json& a, const Json& b, Budget& budget) {
    budget.spend(1);
    if (type_of(a) != type_of(b) || a.size() != b.size()) return false;
    if (type_of(a) == number_type) return number_of(a) == number_of(b);
    if (a.is_string()) return a.get_ref<const std::string&>() == b.get_ref<const std::string&>();
    if (!a.is_structured()) return a.is_null() || a.get<bool>() == b.get<bool>();
    size_t index = 0;
    for (auto member = a.begin(); member != a.end(); ++member) {
        if (a.is_object()) budget.spend(b.size());
        const Json* other = a.is_array() ? &b[index++] : find_member(&b, member.key());
        if (other == nullptr || !same_value(*member, *other, budget)) return false;
    }
    return true;
}

bool is_listed(const Json& value, const std::vector<const Json*>& values, Budget& budget) {
    return std::any_of(values.begin(), values.end(),
                       [&](const Json* listed) { return same_value(value, *listed, budget); });
}

class InstanceFinder {
public:
    InstanceFinder(Schema& schema, Languages& languages)
        : places_(schema.places), languages_(languages), budget_(languages.budget), inhabited_(places_.size()) {}

    void prune() {
        for_each_shape([&](Shape& shape) {
            if (!shape.values) return;
            std::vector<const Json*> values = *shape.values;
            std::erase_if(values, [&](const Json* value) { return !fits(shape, *value); });
            shape.values = std::move(values);
        });
        const auto nowhere = static_cast<PlaceId>(places_.size());
        places_.emplace_back();
        inhabited_.push_back(false);
        for_each_shape([&](Shape& shape) {
            if ((shape.types & object_type) != 0 && !shape.values) find_keys(shape, nowhere);
        });
        find_inhabited_places();
        for_each_shape([&](Shape& shape) {
            shape.types = types_with_instances(shape);
            if ((shape.types & array_type) != 0) shape.items.most = most_items(shape);
            if (!inhabited_[shape.other_values]) shape.other_keys = nullptr;
        });
        for (std::vector<Shape>& shapes : places_) {
            std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
        }
    }

private:
    void for_each_shape(const std::function<void(Shape&)>& visit) {
        for (std::vector<Shape>& shapes : places_) std::for_each(shapes.begin(), shapes.end(), visit);
    }

    bool obeys(PlaceId place, const Json& value) {
        return std::any_of(places_[place].begin(), places_[place].end(), [&](const Shape& shape) {
            return (!shape.values || is_listed(value, *shape.values, budget_)) && fits(shape, value);
        });
    }

    // Whether `value` obeys all but the shape's list of values.
    bool fits(const Shape& shape, const Json& value) {
        budget_.spend(4);
        switch (shape.types & type_of(value)) {
            case 0: return false;
            case number_type: {
                const long double number = number_of(value);
                return number >= shape.range.low && number <= shape.range.high &&
                       (!shape.range.whole || number == std::floor(number));
            }
            case string_type: {
                const auto& string = value.get_ref<const std::string&>();
                budget_.spend(string.size());
                const auto length =
                    std::count_if(string.begin(), string.end(), [](char c) { return (c & 0xc0) != 0x80; });
                return shape.length.holds(length) && shape.text->matches(string);
            }
            case array_type:
                for (size_t i = 0; i < value.size(); ++i) {
                    if (!obeys(i < shape.first_items.size() ? shape.first_items[i] : shape.other_items, value[i])) {
                        return false;
                    }
                }
                return shape.items.holds(value.size());
            case object_type: return fits_object(shape, value.get_ref<const Json::object_t&>());
            default: return true;
        }
    }

    bool fits_object(const Shape& shape, const Json::object_t& members) {
        const std::vector<Property>& properties = shape.properties;
        budget_.spend(properties.size() * (members.size() + 1));
        auto missing =
            std::count_if(properties.begin(), properties.end(), [](const Property& p) { return p.required; });
        for (const auto& member : members) {
            const auto property = std::find_if(properties.begin(), properties.end(),
                                               [&](const Property& p) { return p.name == member.first; });
            if (property != properties.end() && property->required) --missing;
            if (!obeys(property != properties.end() ? property->value : shape.other_values, member.second))
                return false;
            if (shape.names && !obeys(*shape.names, Json(member.first))) return false;
        }
        return missing == 0 && shape.members.holds(members.size());
    }

    const Automaton* strings_at(PlaceId place) {
        Automaton strings;
        for (const Shape& shape : places_[place]) {
            if ((shape.types & string_type) == 0) continue;
            std::vector<std::string> words;
            for (const Json* value : shape.values.value_or(std::vector<const Json*>())) {
                if (value->is_string()) words.push_back(value->get_ref<const std::string&>());
            }
            const CountRange length = shape.length;
            strings =
                unite(strings,
                      shape.values ? one_of_words(std::move(words), budget_)
                                   : intersect(*shape.text, of_length(length.least, length.most, budget_), budget_),
                      budget_);
        }
        return languages_.keep(std::move(strings));
    }

    void find_keys(Shape& shape, PlaceId nowhere) {
        const Automaton* keys = shape.names ? strings_at(*shape.names) : languages_.any_text();
        std::vector<std::string> declared;
        for (Property& property : shape.properties) {
            if (!keys->matches(property.name)) property.value = nowhere;
            declared.push_back(property.name);
        }
        if (!shape.open) return;
        if (!declared.empty()) {
            keys = languages_.both(keys, languages_.keep(complement(one_of_words(declared, budget_), budget_)));
        }
        if (!keys->empty()) shape.other_keys = keys;
    }

    // A place that refers to itself has an instance only if the recursion can end, so this is a least fixed point.
    void find_inhabited_places() {
        for (bool changed = true; std::exchange(changed, false);) {
            budget_.spend(places_.size());
            for (size_t place = places_.size(); place-- > 0;) {
                for (const Shape& shape : places_[place]) {
                    if (!inhabited_[place] && types_with_instances(shape) != 0) inhabited_[place] = changed = true;
                }
            }
        }
    }

    [[nodiscard]] uint32_t most_items(const Shape& shape) const {
        uint32_t count = 0;
        while (count < shape.first_items.size() && inhabited_[shape.first_items[count]]) ++count;
        const bool endless = count == shape.first_items.size() && inhabited_[shape.other_items];
        return endless ? shape.items.most : std::min(count, shape.items.most);
    }

    [[nodiscard]] bool has_objects(const Shape& shape) const {
        for (const Property& property : shape.properties) {
            if (property.required && !inhabited_[property.value]) return false;
        }
        if (!shape.properties.empty() || shape.members.least == 0) return true;
        return shape.members.most > 0 && shape.other_keys != nullptr && inhabited_[shape.other_values];
    }

    unsigned types_with_instances(const Shape& shape) {
        budget_.spend(4 + shape.properties.size() + shape.first_items.size());
        unsigned types = 0;
        if (shape.values) {
            for (const Json* value : *shape.values) types |= type_of(*value);
            return types;
        }
        const auto keep_if = [&](unsigned type, const auto& has_instance) {
            if ((shape.types & type) != 0 && has_instance()) types |= type;
        };
        keep_if(number_type, [&] { return !shape.numbers->empty(); });
        keep_if(string_type, [&] {
            return !shape.text->empty() &&
                   std::max(shape.length.least, shape.text->states[0].distance) <= shape.length.most;
        });
        keep_if(array_type, [&] { return shape.items.least <= most_items(shape); });
        keep_if(object_type, [&] { return has_objects(shape); });
        return types | (shape.types & (null_type | boolean_type));
    }

    std::vector<std::vector<Shape>>& places_;
    Languages& languages_;
    Budget& budget_;
    std::vector<bool> inhabited_;
};

}  // namespace

void keep_what_has_instances(Schema& schema, Languages& languages) { InstanceFinder(schema, languages).prune(); }

std::vector<const Json*> values_in_both(std::vector<const Json*> a, const std::vector<const Json*>& b, Budget& budget) {
    std::erase_if(a, [&](const Json* value) { return !is_listed(*value, b, budget); });
    return a;
}

long double number_of(const Json& number) {
    if (number.is_binary()) return std::strtold(python_json(number).c_str(), nullptr);
    return number.get<long double>();
}

}  // namespace tandem::grammar
