// Reads the metadata under an architecture's name, and refuses a missing or unusable value by its key.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/container.h"
#include "ops/core/checks.h"

namespace tandem::models {

// The largest sizes that any model may have. ops/core/checks.h has those of the experts.
constexpr int max_layers = 256;
constexpr int max_width = 8192;
constexpr int max_inner_width = 65536;
constexpr int max_heads = 1024;
constexpr int max_vocabulary = 1 << 22;
constexpr int max_context_length = 1 << 30;

// A key without a fallback is required.
class Keys {
public:
    // A key as llama.cpp names it, and as the file does.
    using Rename = std::pair<std::string_view, std::string_view>;

    Keys(const gguf::Metadata& metadata, std::string_view architecture, std::span<const Rename> renames = {})
        : metadata_(metadata), architecture_(architecture), renames_(renames) {}

    [[nodiscard]] std::string full(std::string_view key) const;
    [[nodiscard]] bool has(std::string_view key) const { return metadata_.contains(full(key)); }

    [[nodiscard]] int integer(std::string_view key, int low, int high,
                              const std::optional<int64_t>& fallback = {}) const;
    void expect(std::string_view key, int value, const std::optional<int64_t>& fallback = {}) const;
    // The value must be finite and greater than `floor`, also as a float.
    [[nodiscard]] double above(std::string_view key, float floor, const std::optional<double>& fallback = {}) const;
    [[nodiscard]] bool boolean(std::string_view key) const;
    [[nodiscard]] std::string_view string(std::string_view key) const;
    [[nodiscard]] std::vector<int64_t> integers(std::string_view key) const;
    // A scalar stands for every layer. An array may run on into layers that the file leaves out.
    [[nodiscard]] std::vector<double> per_layer(std::string_view key, size_t layers) const;

private:
    template <class T>
    T required(std::string_view key, std::optional<T> value, const std::optional<T>& fallback = {}) const;

    const gguf::Metadata& metadata_;
    std::string_view architecture_;
    std::span<const Rename> renames_;
};

// Some converters leave out keys that a tensor's shape implies. The tensor may be null.
std::optional<int64_t> dimension_of(const gguf::Tensor* tensor, size_t axis);

}  // namespace tandem::models
