// One metadata value. It keeps the file's encoding, so a vocabulary is one allocation and is written back unchanged.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/gguf/encoding.h"

namespace tandem::gguf {

enum class ValueType : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };

// Bytes per element, or 0 for a type without a fixed size.
TANDEM_API size_t element_bytes(ValueType type);

template <class T>
constexpr ValueType value_type() {
    using enum ValueType;
    if constexpr (std::is_same_v<T, bool>) {
        return Bool;
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == 4 ? F32 : F64;
    } else if constexpr (std::is_signed_v<T>) {
        return sizeof(T) == 1 ? I8 : sizeof(T) == 2 ? I16 : sizeof(T) == 4 ? I32 : I64;
    } else if constexpr (std::is_unsigned_v<T>) {
        return sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? U16 : sizeof(T) == 4 ? U32 : U64;
    } else {
        return String;
    }
}

struct TANDEM_API Value {
    ValueType type = ValueType::U8;  // of the elements, so never Array
    bool is_array = false;
    uint64_t count = 0;
    std::string encoded;  // `count` elements

    template <class T>
    static Value of(const T& scalar) {
        Value value{value_type<T>(), false, 1, {}};
        append(value.encoded, scalar);
        return value;
    }

    template <class T>
    static Value of(const std::vector<T>& elements) {
        Value value{value_type<T>(), true, elements.size(), {}};
        for (const auto& element : elements) append<T>(value.encoded, element);
        return value;
    }

    [[nodiscard]] bool holds_integers() const;
    [[nodiscard]] bool holds_numbers() const;

    // Each needs elements of its kind. A u64 beyond the range of the result saturates.
    [[nodiscard]] int64_t integer(uint64_t index) const;
    [[nodiscard]] double number(uint64_t index) const;
    [[nodiscard]] std::vector<std::string_view> strings() const;

    // "u32", "string[129280]".
    [[nodiscard]] std::string type_name() const;
    // The value for a reader, on one line and shortened where long.
    [[nodiscard]] std::string summary() const;

    bool operator==(const Value&) const = default;
};

}  // namespace tandem::gguf
