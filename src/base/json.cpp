#include "base/json.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"

namespace tandem {
namespace {

constexpr size_t escape_size = 6;  // \uXXXX

// The value of the \uXXXX escape that starts `text`, or 0.
unsigned escaped_unit(std::string_view text) {
    if (text.size() < escape_size || !text.starts_with("\\u")) return 0;
    unsigned unit = 0;
    const char* const end = text.data() + escape_size;
    return std::from_chars(text.data() + 2, end, unit, 16).ptr == end ? unit : 0;
}

bool is_high_surrogate(unsigned unit) { return unit >= 0xd800 && unit <= 0xdbff; }
bool is_low_surrogate(unsigned unit) { return unit >= 0xdc00 && unit <= 0xdfff; }

// JavaScript clients send half a pair when they cut a string, and the library's parser would reject the request.
std::string replace_lone_surrogates(std::string_view text) {
    std::string repaired(text);
    for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
        const unsigned unit = escaped_unit(text.substr(at));
        if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(text.substr(at + escape_size)))) {
            at += escape_size;
        } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
            repaired.replace(at, escape_size, "\\ufffd");
        }
    }
    return repaired;
}

// The library's own builder rounds long integers, has no depth limit, and is quadratic in an object's keys.
class TreeBuilder final : public Json::json_sax_t {
public:
    TreeBuilder() : open_(1) {}

    Json take() { return std::move(open_.front().values.front()); }

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(int64_t value) override { return add(value); }
    bool number_unsigned(uint64_t value) override { return add(value); }
    bool string(std::string& value) override { return add(std::move(value)); }
    bool binary(Json::binary_t& value) override { return add(std::move(value)); }

    bool number_float(double value, const std::string& spelling) override {
        if (spelling.find_first_not_of("-0123456789") != std::string::npos) return add(value);
        return add(Json::binary(std::vector<uint8_t>(spelling.begin(), spelling.end())));
    }

    bool key(std::string& name) override {
        open_.back().keys.push_back(std::move(name));
        return true;
    }

    bool start_object(size_t /*size*/) override { return open(); }
    bool start_array(size_t /*size*/) override { return open(); }
    bool end_array() override { return add(close().values); }

    // As in Python, a repeated key keeps its first place and its last value.
    bool end_object() override {
        Container source = close();
        Json::object_t members;
        members.reserve(source.keys.size());
        std::unordered_map<std::string_view, Json*> value_of_key;
        for (size_t i = 0; i < source.keys.size(); ++i) {
            Json*& value = value_of_key[source.keys[i]];
            if (value == nullptr) value = &members.emplace_back(source.keys[i], nullptr).second;
            *value = std::move(source.values[i]);
        }
        return add(std::move(members));
    }

    bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) override {
        // Without the library's error code, and without its quotation of the input, which may be long and not UTF-8.
        std::string_view cause = error.what();
        cause.remove_prefix(cause.find("] ") + 2);
        refuse("not valid UTF-8 JSON: {}", printable(cause.substr(0, cause.find("; last read")), 200));
    }

private:
    struct Container {
        std::vector<std::string> keys;
        Json::array_t values;
    };

    bool add(Json value) {
        if (++values_ > max_json_values) refuse("JSON has more than {} values", max_json_values);
        open_.back().values.push_back(std::move(value));
        return true;
    }

    bool open() {
        if (open_.size() > max_json_depth) refuse("JSON is nested more than {} deep", max_json_depth);
        open_.emplace_back();
        return true;
    }

    Container close() {
        Container closed = std::move(open_.back());
        open_.pop_back();
        return closed;
    }

    std::vector<Container> open_;  // the first receives the root
    size_t values_ = 0;
};

}  // namespace

Json parse_json(std::string_view text) {
    // The library would take a NUL for the end of the input.
    if (const size_t at = text.find('\0'); at != std::string_view::npos) {
        refuse("not valid UTF-8 JSON: a NUL byte at offset {}", at);
    }
    TreeBuilder builder;
    Json::sax_parse(replace_lone_surrogates(text), &builder);
    return builder.take();
}

std::optional<Json> try_parse_json(std::string_view text) {
    try {
        return std::make_optional(parse_json(text));
    } catch (const InputError&) {
        return std::nullopt;
    }
}

const Json* find_member(const Json* object, std::string_view key) {
    if (object == nullptr || !object->is_object()) return nullptr;
    for (const auto& [name, member] : object->get_ref<const Json::object_t&>()) {
        if (name == key) return &member;
    }
    return nullptr;
}

}  // namespace tandem
