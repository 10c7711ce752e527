#include "tandem/gguf/metadata.h"

#include "base/error.h"
#include "base/format.h"

namespace tandem::gguf {
namespace {

void expect(bool fits, std::string_view key, const Value& value, std::string_view wanted) {
    if (!fits) refuse("the key {} should hold {}, but has the type {}", printable(key), wanted, value.type_name());
}

}  // namespace

const Value* Metadata::find(std::string_view key) const {
    const auto place = places_.find(key);
    return place == places_.end() ? nullptr : &entries_[place->second].second;
}

bool Metadata::contains(std::string_view key) const { return find(key) != nullptr; }

std::optional<int64_t> Metadata::integer(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(!value->is_array && value->holds_integers(), key, *value, "an integer");
    return value->integer(0);
}

std::optional<double> Metadata::number(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(!value->is_array && value->holds_numbers(), key, *value, "a number");
    return value->number(0);
}

std::optional<bool> Metadata::boolean(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(!value->is_array && value->type == ValueType::Bool, key, *value, "a bool");
    return value->integer(0) != 0;
}

std::optional<std::string_view> Metadata::string(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(!value->is_array && value->type == ValueType::String, key, *value, "a string");
    return value->strings().front();
}

std::optional<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(value->holds_integers(), key, *value, "integers");
    std::vector<int64_t> out(value->count);
    for (size_t i = 0; i < out.size(); ++i) out[i] = value->integer(i);
    return out;
}

std::optional<std::vector<double>> Metadata::numbers(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(value->holds_numbers(), key, *value, "numbers");
    std::vector<double> out(value->count);
    for (size_t i = 0; i < out.size(); ++i) out[i] = value->number(i);
    return out;
}

std::optional<std::vector<std::string_view>> Metadata::strings(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    expect(value->type == ValueType::String, key, *value, "strings");
    return value->strings();
}

void Metadata::set(std::string_view key, Value value) {
    const auto [place, added] = places_.emplace(key, entries_.size());
    if (added) entries_.emplace_back(key, Value());
    entries_[place->second].second = std::move(value);
}

void Metadata::erase(std::string_view key) {
    Metadata kept;
    for (const auto& [name, value] : entries_) {
        if (name != key) kept.set(name, value);
    }
    *this = std::move(kept);
}

}  // namespace tandem::gguf
