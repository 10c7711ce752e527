#include "plain_validator.h"

#include <regex.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include "base/json_writer.h"

namespace tandem::test {
namespace {

bool has_type(const Json& value, const std::string& type) {
    if (value.is_binary()) return type == "integer" || type == "number";
    if (type == "integer") return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
    return type == value.type_name();
}

bool pattern_found(const std::string& pattern, const std::string& string) {
    regex_t compiled;
    if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return false;
    const bool found = regexec(&compiled, string.c_str(), 0, nullptr, 0) == 0;
    regfree(&compiled);
    return found;
}

bool is_within(double measure, const std::string& unit, const std::string& keyword, const Json& limit) {
    if (keyword == "min" + unit) return measure >= limit.get<double>();
    return keyword != "max" + unit || measure <= limit.get<double>();
}

bool obeys_as_object(const Json& value, const std::string& keyword, const Json& schema, const Json& root) {
    const Json& rule = schema[keyword];
    bool valid = is_within(value.size(), "Properties", keyword, rule);
    for (const Json& name : keyword == "required" ? rule : Json::array())
        valid &= value.contains(name.get<std::string>());
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
        const bool declared = schema.contains("properties") && schema["properties"].contains(name);
        if (keyword == "properties" && declared) valid &= is_valid(member, rule[name], root);
        if (keyword == "additionalProperties" && !declared) valid &= is_valid(member, rule, root);
        if (keyword == "propertyNames") valid &= is_valid(name, rule, root);
    }
    return valid;
}

bool obeys_keyword(const Json& value, const std::string& keyword, const Json& schema, const Json& root) {
    const Json& rule = schema[keyword];
    if (keyword == "$ref") return is_valid(value, root.at(Json::json_pointer(rule.get<std::string>().substr(1))), root);
    if (keyword == "const") return value == rule;
    if (keyword == "not") return !is_valid(value, rule, root);
    if (keyword == "type" || keyword == "enum" || keyword.ends_with("Of")) {
        size_t count = 0;
        for (const Json& one : rule) {
            count += keyword == "type"   ? has_type(value, one)
                     : keyword == "enum" ? value == one
                                         : is_valid(value, one, root);
        }
        return keyword == "allOf" ? count == rule.size() : keyword == "oneOf" ? count == 1 : count > 0;
    }
    if (has_type(value, "number")) {
        const double number = std::strtod(python_json(value).c_str(), nullptr);
        if (keyword == "exclusiveMinimum") return number > rule.get<double>();
        return keyword == "exclusiveMaximum" ? number < rule.get<double>() : is_within(number, "imum", keyword, rule);
    }
    if (value.is_string()) {
        int length = 0;
        for (const char byte : value.get<std::string>()) length += (byte & 0xc0) != 0x80;
        return keyword == "pattern" ? pattern_found(rule, value) : is_within(length, "Length", keyword, rule);
    }
    if (!value.is_array()) return !value.is_object() || obeys_as_object(value, keyword, schema, root);
    const size_t listed = schema.contains("prefixItems") ? schema["prefixItems"].size() : 0;
    for (size_t i = 0; i < value.size(); ++i) {
        if (keyword == (i < listed ? "prefixItems" : "items") &&
            !is_valid(value[i], i < listed ? rule[i] : rule, root)) {
            return false;
        }
    }
    return is_within(value.size(), "Items", keyword, rule);
}

}  // namespace

bool is_valid(const Json& value, const Json& schema, const Json& root) {
    if (schema.is_boolean()) return schema.get<bool>();
    for (const auto& member : schema.get_ref<const Json::object_t&>()) {
        if (!obeys_keyword(value, member.first, schema, root)) return false;
    }
    return true;
}

}  // namespace tandem::test
