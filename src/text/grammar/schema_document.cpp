#include "text/grammar/schema_document.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/format.h"

namespace tandem::grammar {
namespace {

constexpr int max_reference_depth = 64;

constexpr std::string_view enforced_keywords =
    " $ref allOf anyOf oneOf type nullable enum const minimum maximum exclusiveMinimum exclusiveMaximum minLength"
    " maxLength pattern format items prefixItems additionalItems minItems maxItems properties required"
    " additionalProperties propertyNames minProperties maxProperties discriminator ";
constexpr std::string_view annotations =
    " $schema $comment $defs definitions title description default examples example deprecated readOnly writeOnly"
    " contentEncoding contentMediaType contentSchema markdownDescription enumDescriptions enumNames errorMessage"
    " externalDocs propertyOrdering ";

bool lists(std::string_view words, const std::string& word) {
    return word.find(' ') == std::string::npos && words.find(" " + word + " ") != std::string_view::npos;
}

bool is_boolean(const Json& value, bool wanted) { return value.is_boolean() && value.get<bool>() == wanted; }

bool find_path(const Json& from, const Json* node, std::string& path) {
    if (&from == node) return true;
    if (!from.is_structured()) return false;
    size_t index = 0;
    for (auto child = from.begin(); child != from.end(); ++child, ++index) {
        if (!find_path(*child, node, path)) continue;
        path.insert(0, "/" + (from.is_object() ? child.key() : std::to_string(index)));
        return true;
    }
    return false;
}

std::string decode_pointer_step(std::string_view step) {
    std::string key;
    for (size_t i = 0; i < step.size(); ++i) {
        const std::string_view rest = step.substr(i);
        uint8_t byte = step[i];
        if (rest.starts_with("~0") || rest.starts_with("~1")) {
            byte = step[++i] == '0' ? '~' : '/';
        } else if (rest.starts_with('%') && rest.size() > 2) {
            std::from_chars(&rest[1], &rest[1] + 2, byte, 16);
            i += 2;
        }
        key += static_cast<char>(byte);
    }
    return key;
}

}  // namespace

const Json* SchemaDocument::keyword(const Json* schema, std::string_view name) {
    budget_.spend(1 + schema->size() / 4);
    return find_member(schema, name);
}

void SchemaDocument::refuse_at(const Json* node, std::string_view cause) const {
    std::string path;
    find_path(root_, node, path);
    refuse("#{} {}", printable(path, 300), cause);
}

void SchemaDocument::check_keywords(const Json& schema) const {
    budget_.spend(8 * schema.size());
    for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
        if (lists(enforced_keywords, name) || lists(annotations, name) || name.starts_with("x-")) continue;
        // Below the root, an $id would change what references mean.
        if (name == "$id" && &schema == &root_) continue;
        if (name == "uniqueItems" && is_boolean(value, false)) continue;
        if (name == "not" && (is_boolean(value, true) || (value.is_object() && value.empty()))) continue;
        refuse_at(&value, "is not supported");
    }
}

const Json* SchemaDocument::resolve(const Json& reference) {
    std::string_view pointer = reference.is_string() ? std::string_view(reference.get_ref<const std::string&>()) : "";
    if (pointer != "#" && !pointer.starts_with("#/"))
        refuse_at(&reference, "must be a pointer, as in \"#/$defs/name\"");
    const Json* node = &root_;
    for (pointer.remove_prefix(1); !pointer.empty();) {
        const std::string_view step = pointer.substr(1, pointer.find('/', 1) - 1);
        pointer.remove_prefix(1 + step.size());
        size_t index = node->size();
        if (node->is_array()) std::from_chars(step.begin(), step.end(), index);
        node = index < node->size() ? &(*node)[index] : keyword(node, decode_pointer_step(step));
        if (node == nullptr) refuse_at(&reference, "points to nothing");
    }
    return node;
}

Alternatives SchemaDocument::multiply(const Alternatives& left, const Alternatives& right, const Json* where) {
    if (left.size() * right.size() > max_alternatives) {
        refuse_at(where, fmt::format("makes more than {} alternatives", max_alternatives));
    }
    Alternatives product;
    for (const Conjunction& a : left) {
        for (const Conjunction& b : right) {
            budget_.spend(8 + (a.size() + 1) * (b.size() + 1));
            Conjunction& both = product.emplace_back(a);
            for (const Json* part : b) {
                if (std::find(a.begin(), a.end(), part) == a.end()) both.push_back(part);
            }
        }
    }
    return product;
}

std::vector<const Alternatives*> SchemaDocument::branches(const Json* schema, std::string_view name, int depth) {
    std::vector<const Alternatives*> expanded;
    if (const Json* list = keyword(schema, name)) {
        if (!list->is_array() || list->empty()) refuse_at(list, "must be an array of schemas");
        for (const Json& branch : *list) expanded.push_back(&expand_one(&branch, depth + 1));
    }
    return expanded;
}

const Alternatives& SchemaDocument::expand_one(const Json* schema, int depth) {
    if (const auto known = expanded_.find(schema); known != expanded_.end()) return known->second;
    if (depth > max_reference_depth) {
        refuse_at(schema, fmt::format("is defined by itself, or through more than {} others", max_reference_depth));
    }
    if (schema->is_boolean()) return expanded_[schema] = Alternatives(schema->get<bool>() ? 1 : 0);
    if (!schema->is_object()) refuse_at(schema, "must be a schema: an object, true or false");
    check_keywords(*schema);
    if (keyword(schema, "not") != nullptr) return expanded_[schema];

    Alternatives result{Conjunction{schema}};
    if (const Json* reference = keyword(schema, "$ref")) {
        result = multiply(result, expand_one(resolve(*reference), depth + 1), reference);
    }
    for (const Alternatives* branch : branches(schema, "allOf", depth)) result = multiply(result, *branch, schema);
    for (const std::string_view name : {"anyOf", "oneOf"}) {
        const std::vector<const Alternatives*> list = branches(schema, name, depth);
        if (list.empty()) continue;
        const Json* owner = keyword(schema, name);
        Alternatives any;
        for (size_t i = 0; i < list.size(); ++i) {
            const Alternatives branch = multiply(result, *list[i], owner);
            any.insert(any.end(), branch.begin(), branch.end());
            if (any.size() > max_alternatives) break;
            for (size_t j = 0; j < i && name == "oneOf"; ++j) {
                budget_.spend(16);
                overlaps_.push_back({owner, multiply(branch, *list[j], owner)});
            }
        }
        result = multiply(Alternatives(1), any, owner);
    }
    return expanded_[schema] = std::move(result);
}

Alternatives SchemaDocument::expand(const Conjunction& schemas) {
    Alternatives result(1);
    for (const Json* schema : schemas) result = multiply(result, expand_one(schema, 0), schema);
    return result;
}

std::vector<SchemaDocument::Overlap> SchemaDocument::take_overlaps() { return std::exchange(overlaps_, {}); }

}  // namespace tandem::grammar
