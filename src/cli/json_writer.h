// Spells the JSON objects that commands print, on one line and in the order of their members.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "text/json.h"

namespace tandem::cli {

class JsonObject {
public:
    template <class Value>
    JsonObject& add(std::string_view key, const Value& value) {
        members_ += (members_.empty() ? "" : ", ") + text::quote_json(key) + ": " + spell(value);
        return *this;
    }

    [[nodiscard]] std::string text() const { return "{" + members_ + "}"; }

private:
    static std::string spell(const JsonObject& object) { return object.text(); }
    static std::string spell(std::string_view value) { return text::quote_json(value); }
    static std::string spell(double value) { return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null"; }
    static std::string spell(std::integral auto value) { return fmt::format("{}", value); }
    template <class Element>
    static std::string spell(const std::vector<Element>& elements) {
        std::string list;
        for (const Element& element : elements) list += (list.empty() ? "" : ", ") + spell(element);
        return "[" + list + "]";
    }

    std::string members_;
};

}  // namespace tandem::cli
