// Typed access to a JSON value. A field knows its path, so that a refusal can name it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace tandem {

// A null counts as absent. Each reader refuses a field that is absent or of another type. The JSON must outlive it.
class JsonField {
public:
    explicit JsonField(const Json& root);

    // Refuses a parent that is present and not an object. The members of an absent field are absent.
    JsonField operator[](std::string_view key) const;

    [[nodiscard]] bool present() const { return value_ != nullptr; }
    [[nodiscard]] bool is_string() const;
    [[nodiscard]] bool is_array() const;
    [[nodiscard]] bool is_object() const;
    [[nodiscard]] bool is_number() const;
    // Returns, for example, "messages[2].role". The root's path is empty.
    [[nodiscard]] const std::string& path() const { return path_; }

    // Returns the value, whatever its type.
    [[nodiscard]] const Json& value() const;
    [[nodiscard]] bool boolean() const;
    // The bounds are inclusive. An integer may be written as 2.0 or 1e3.
    [[nodiscard]] int64_t integer(int64_t low, int64_t high) const;
    [[nodiscard]] double number(double low, double high) const;
    [[nodiscard]] const std::string& string() const;
    [[nodiscard]] std::string string_or(std::string_view if_absent) const;
    [[nodiscard]] const Json& object() const;
    // Both are empty if the field is absent.
    [[nodiscard]] std::vector<JsonField> elements() const;
    [[nodiscard]] std::vector<std::pair<std::string_view, JsonField>> members() const;

    // Refuses with "<path> must be <expected>, not <what it is>".
    [[noreturn]] void refuse_as_not(std::string_view expected) const;

private:
    JsonField(const Json* value, std::string path);

    const Json* value_;
    std::string path_;
};

}  // namespace tandem
