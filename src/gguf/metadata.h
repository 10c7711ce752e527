// A GGUF's keys and values, in file order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::gguf {

// The getters give nothing for an absent key, and refuse a value of the wrong kind by the key's name. Any integer
// type serves as an integer or a number, and a scalar serves as an array of one.
class Metadata {
public:
    [[nodiscard]] bool contains(std::string_view key) const;
    [[nodiscard]] std::optional<int64_t> integer(std::string_view key) const;
    [[nodiscard]] std::optional<double> number(std::string_view key) const;
    [[nodiscard]] std::optional<bool> boolean(std::string_view key) const;
    [[nodiscard]] std::optional<std::string_view> string(std::string_view key) const;
    [[nodiscard]] std::optional<std::vector<int64_t>> integers(std::string_view key) const;
    [[nodiscard]] std::optional<std::vector<double>> numbers(std::string_view key) const;
    [[nodiscard]] std::optional<std::vector<std::string_view>> strings(std::string_view key) const;
};

}  // namespace tandem::gguf
