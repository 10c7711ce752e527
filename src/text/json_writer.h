// Spells the JSON objects that commands print and the server sends, on one line and in the order of their members.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/json.h"

namespace tandem::text {

// A value that is spelled already.
struct RawJson {
    std::string text;
};

class JsonObject {
public:
    template <class Value>
    JsonObject& add(std::string_view key, const Value& value) {
        members_.append(members_.empty() ? "" : ", ").append(quote_json(key)).append(": ").append(spell(value));
        return *this;
    }

    [[nodiscard]] std::string text() const { return "{" + members_ + "}"; }

private:
    static std::string spell(const JsonObject& object) { return object.text(); }
    static std::string spell(std::string_view value) { return quote_json(value); }
    static std::string spell(double value) { return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null"; }
    // With the digits that give the same float back.
    static std::string spell(float value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }
    static std::string spell(std::integral auto value) { return fmt::format("{}", value); }
    static std::string spell(const RawJson& raw) { return raw.text; }
    static std::string spell(std::nullopt_t) { return "null"; }
    template <class Value>
    static std::string spell(const std::optional<Value>& value) {
        return value ? spell(*value) : "null";
    }
    template <class Element>
    static std::string spell(const std::vector<Element>& elements) {
        std::string list;
        for (const Element& element : elements) list += (list.empty() ? "" : ", ") + spell(element);
        return "[" + list + "]";
    }

    std::string members_;
};

}  // namespace tandem::text
