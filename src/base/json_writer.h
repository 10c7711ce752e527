// Writes JSON, in the spelling of Python's json.dumps(value, ensure_ascii=False), which chat templates also use.
// Members keep their order, bytes that are not UTF-8 become U+FFFD, and a number that is not finite becomes null.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace tandem {

// Writes a string with its quotes.
std::string quote_json(std::string_view text);

// Writes a tree on one line, or for a file that people read, indented by two spaces a level.
std::string python_json(const Json& value);
std::string indented_json(const Json& value);

// A value that is JSON text already.
struct RawJson {
    std::string text;
};

// Writes an object member by member. It builds no tree, so it is cheap enough for every streamed token.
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
    // A float gets the shortest digits that parse back to the same value.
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

}  // namespace tandem
