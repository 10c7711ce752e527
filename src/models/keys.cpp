#include "models/keys.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace tandem::models {

template <class T>
T Keys::required(std::string_view key, std::optional<T> value, const std::optional<T>& fallback) const {
    if (value) return *std::move(value);
    if (fallback) return *fallback;
    refuse("the model lacks the key {}", full(key));
}

std::string Keys::full(std::string_view key) const {
    const auto renamed = std::ranges::find(renames_, key, &Rename::first);
    return fmt::format("{}.{}", architecture_, renamed != renames_.end() ? renamed->second : key);
}

int Keys::integer(std::string_view key, int low, int high, const std::optional<int64_t>& fallback) const {
    const int64_t value = required(key, metadata_.integer(full(key)), fallback);
    if (value >= low && value <= high) return static_cast<int>(value);
    if (low == high) refuse("{} is {}, and only {} is supported", full(key), value, low);
    refuse("{} is {}, outside the supported range of {} to {}", full(key), value, low, high);
}

void Keys::expect(std::string_view key, int value, const std::optional<int64_t>& fallback) const {
    static_cast<void>(integer(key, value, value, fallback));
}

double Keys::above(std::string_view key, float floor, const std::optional<double>& fallback) const {
    const double value = required(key, metadata_.number(full(key)), fallback);
    if (std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) > floor) return value;
    refuse("{} is {}, but must be a finite number above {}", full(key), value, floor);
}

bool Keys::boolean(std::string_view key) const { return required(key, metadata_.boolean(full(key))); }

std::string_view Keys::string(std::string_view key) const { return required(key, metadata_.string(full(key))); }

std::vector<int64_t> Keys::integers(std::string_view key) const { return required(key, metadata_.integers(full(key))); }

std::vector<double> Keys::per_layer(std::string_view key, size_t layers) const {
    std::vector<double> values = required(key, metadata_.numbers(full(key)));
    if (!metadata_.find(full(key))->is_array) return std::vector<double>(layers, values.front());
    if (values.size() < layers) refuse("{} has {} entries for {} layers", full(key), values.size(), layers);
    values.resize(layers);
    return values;
}

std::optional<int64_t> dimension_of(const gguf::Tensor* tensor, size_t axis) {
    if (tensor == nullptr || axis >= tensor->dims.size()) return std::nullopt;
    return static_cast<int64_t>(tensor->dims[axis]);
}

}  // namespace tandem::models
