#include "base/json_field.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/json_writer.h"

namespace tandem {
namespace {

std::string describe(const Json& value) {
    if (value.is_string()) return '"' + printable(value.get_ref<const std::string&>(), 60) + '"';
    if (value.is_object()) return "an object";
    if (value.is_array()) return value.empty() ? "an empty array" : "an array";
    return printable(python_json(value), 60);
}

std::optional<int64_t> as_integer(const Json& value) {
    if (value.is_number_float()) {
        const double number = value.get<double>();
        if (number != std::floor(number) || number < -0x1p63 || number >= 0x1p63) return std::nullopt;
    } else if (!value.is_number() || (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>()))) {
        return std::nullopt;
    }
    return value.get<int64_t>();
}

}  // namespace

JsonField::JsonField(const Json& root) : value_(&root) {}

JsonField::JsonField(const Json* value, std::string path)
    : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

JsonField JsonField::operator[](std::string_view key) const {
    const Json* member = present() ? find_member(&object(), key) : nullptr;
    return {member, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key)};
}

bool JsonField::is_string() const { return present() && value_->is_string(); }

bool JsonField::is_array() const { return present() && value_->is_array(); }

bool JsonField::is_object() const { return present() && value_->is_object(); }

bool JsonField::is_number() const { return present() && (value_->is_number() || value_->is_binary()); }

const Json& JsonField::value() const {
    if (!present()) refuse("{} is missing", path_);
    return *value_;
}

int64_t JsonField::integer(int64_t low, int64_t high) const {
    const std::optional<int64_t> integer = present() ? as_integer(*value_) : std::nullopt;
    if (!integer || *integer < low || *integer > high)
        refuse_as_not(fmt::format("an integer from {} to {}", low, high));
    return *integer;
}

double JsonField::number(double low, double high) const {
    if (is_number()) {
        const double number =
            value_->is_binary() ? std::strtod(python_json(*value_).c_str(), nullptr) : value_->get<double>();
        if (number >= low && number <= high) return number;
    }
    refuse_as_not(fmt::format("a number from {} to {}", low, high));
}

bool JsonField::boolean() const {
    if (!present() || !value_->is_boolean()) refuse_as_not("true or false");
    return value_->get<bool>();
}

const std::string& JsonField::string() const {
    if (!is_string()) refuse_as_not("a string");
    return value_->get_ref<const std::string&>();
}

std::string JsonField::string_or(std::string_view if_absent) const {
    return present() ? string() : std::string(if_absent);
}

const Json& JsonField::object() const {
    if (!is_object()) refuse_as_not("an object");
    return *value_;
}

std::vector<JsonField> JsonField::elements() const {
    if (!present()) return {};
    if (!is_array()) refuse_as_not("an array");
    std::vector<JsonField> fields;
    for (const Json& element : *value_) fields.push_back({&element, fmt::format("{}[{}]", path_, fields.size())});
    return fields;
}

std::vector<std::pair<std::string_view, JsonField>> JsonField::members() const {
    if (!present()) return {};
    std::vector<std::pair<std::string_view, JsonField>> fields;
    for (const auto& [key, member] : object().get_ref<const Json::object_t&>())
        fields.emplace_back(key, JsonField(&member, (path_.empty() ? "" : path_ + ".") + printable(key)));
    return fields;
}

void JsonField::refuse_as_not(std::string_view expected) const {
    if (!present()) refuse("{} is missing: it must be {}", path_, expected);
    refuse("{} must be {}, not {}", path_.empty() ? "the JSON" : path_, expected, describe(*value_));
}

}  // namespace tandem
