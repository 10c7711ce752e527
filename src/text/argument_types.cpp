#include "text/argument_types.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tandem::text {
namespace {

constexpr int max_schema_depth = 32;
const Json any_value = Json::object();

bool has_type(const Json& value, const Json& name) {
    if (name == "integer") return value.is_number_integer();
    return name == value.type_name();
}

const Json* follow_reference(const Json& root, const std::string& reference) {
    try {
        return reference.starts_with('#') ? &root.at(Json::json_pointer(reference.substr(1))) : nullptr;
    } catch (const Json::exception&) {
        return nullptr;
    }
}

}  // namespace

const Json* ArgumentTypes::branch_for(const Json* schema, const Json& value, int depth) {
    if (schema == nullptr || depth > max_schema_depth || --steps_ < 0) return &any_value;
    const auto is_like = [&](const Json& other) { return std::string_view(other.type_name()) == value.type_name(); };
    const auto is_named = [&](const Json& name) { return has_type(value, name); };
    if (const Json* type = find_member(schema, "type"))
        return (type->is_array() ? std::any_of(type->begin(), type->end(), is_named) : is_named(*type)) ? schema
                                                                                                        : nullptr;
    if (const Json* constant = find_member(schema, "const")) return is_like(*constant) ? schema : nullptr;
    if (const Json* list = find_member(schema, "enum"))
        return std::any_of(list->begin(), list->end(), is_like) ? schema : nullptr;
    if (const Json* reference = find_member(schema, "$ref"); reference != nullptr && reference->is_string())
        return branch_for(follow_reference(root_, reference->get_ref<const std::string&>()), value, depth + 1);
    // Taking allOf for anyOf can only leave a string as it is.
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
        const Json* branches = find_member(schema, keyword);
        if (branches == nullptr) continue;
        for (const Json& branch : *branches)
            if (const Json* found = branch_for(&branch, value, depth + 1)) return found;
        return nullptr;
    }
    return schema;
}

const Json* ArgumentTypes::schema_of(const std::string& parameter) {
    return find_member(find_member(&root_, "properties"), parameter);
}

bool ArgumentTypes::lacks(const std::string& parameter) {
    return find_member(&root_, "properties") != nullptr && schema_of(parameter) == nullptr;
}

bool ArgumentTypes::allows_string(const std::string& parameter) {
    return branch_for(schema_of(parameter), Json("")) != nullptr;
}

void ArgumentTypes::repair(const std::string& parameter, Json& value) { repair(schema_of(parameter), value, 0); }

void ArgumentTypes::repair(const Json* schema, Json& value, int depth) {
    if (schema == nullptr || depth > max_schema_depth) return;
    if (value.is_string() && branch_for(schema, value) == nullptr) {
        std::optional<Json> parsed = try_parse_json(value.get_ref<const std::string&>());
        if (parsed && branch_for(schema, *parsed) != nullptr) value = std::move(*parsed);
    }
    if (!value.is_structured()) return;
    const Json* branch = branch_for(schema, value);
    for (auto member = value.begin(); member != value.end(); ++member)
        repair(value.is_array() ? find_member(branch, "items")
                                : find_member(find_member(branch, "properties"), member.key()),
               *member, depth + 1);
}

}  // namespace tandem::text
