// A GGUF's keys and values, in file order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/gguf/value.h"

namespace tandem::gguf {

// The getters give nothing for an absent key, and refuse a value of the wrong kind by the key's name. Any integer
// type serves as an integer or a number, and a scalar serves as an array of one. Views last until the next `set`.
class TANDEM_API Metadata {
public:
    [[nodiscard]] bool contains(std::string_view key) const;
    [[nodiscard]] std::optional<int64_t> integer(std::string_view key) const;
    [[nodiscard]] std::optional<double> number(std::string_view key) const;
    [[nodiscard]] std::optional<bool> boolean(std::string_view key) const;
    [[nodiscard]] std::optional<std::string_view> string(std::string_view key) const;
    [[nodiscard]] std::optional<std::vector<int64_t>> integers(std::string_view key) const;
    [[nodiscard]] std::optional<std::vector<double>> numbers(std::string_view key) const;
    [[nodiscard]] std::optional<std::vector<std::string_view>> strings(std::string_view key) const;

    using Entry = std::pair<std::string, Value>;
    [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
    [[nodiscard]] const Value* find(std::string_view key) const;

    // A new key goes last, and a known one keeps its place. The C++ type chooses the type in the file.
    void set(std::string_view key, Value value);
    template <class T>
    void set(std::string_view key, const T& value) {
        set(key, Value::of(value));
    }
    void erase(std::string_view key);

private:
    std::vector<Entry> entries_;
    std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace tandem::gguf
