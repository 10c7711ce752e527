#include "tandem/gguf/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/format.h"

namespace tandem::gguf {
namespace {

struct TypeFacts {
    const char* name;
    size_t bytes;
};

constexpr std::array<TypeFacts, 13> type_facts = {{{"u8", 1},
                                                   {"i8", 1},
                                                   {"u16", 2},
                                                   {"i16", 2},
                                                   {"u32", 4},
                                                   {"i32", 4},
                                                   {"f32", 4},
                                                   {"bool", 1},
                                                   {"string", 0},
                                                   {"array", 0},
                                                   {"u64", 8},
                                                   {"i64", 8},
                                                   {"f64", 8}}};

}  // namespace

size_t element_bytes(ValueType type) { return type_facts.at(static_cast<size_t>(type)).bytes; }

bool Value::holds_numbers() const { return type != ValueType::Bool && type != ValueType::String; }

bool Value::holds_integers() const { return holds_numbers() && type != ValueType::F32 && type != ValueType::F64; }

int64_t Value::integer(uint64_t index) const {
    const char* element = encoded.data() + index * element_bytes(type);
    switch (type) {
        case ValueType::I8: return load<int8_t>(element);
        case ValueType::U16: return load<uint16_t>(element);
        case ValueType::I16: return load<int16_t>(element);
        case ValueType::U32: return load<uint32_t>(element);
        case ValueType::I32: return load<int32_t>(element);
        case ValueType::I64: return load<int64_t>(element);
        case ValueType::U64:
            return static_cast<int64_t>(
                std::min<uint64_t>(load<uint64_t>(element), std::numeric_limits<int64_t>::max()));
        default: return load<uint8_t>(element);
    }
}

double Value::number(uint64_t index) const {
    if (holds_integers()) return static_cast<double>(integer(index));
    const char* element = encoded.data() + index * element_bytes(type);
    return type == ValueType::F32 ? load<float>(element) : load<double>(element);
}

std::vector<std::string_view> Value::strings() const {
    std::vector<std::string_view> out(count);
    const char* next = encoded.data();
    for (std::string_view& text : out) {
        text = {next + sizeof(uint64_t), load<uint64_t>(next)};
        next = text.data() + text.size();
    }
    return out;
}

std::string Value::type_name() const {
    const char* name = type_facts.at(static_cast<size_t>(type)).name;
    return is_array ? fmt::format("{}[{}]", name, count) : name;
}

std::string Value::summary() const {
    constexpr uint64_t shown = 6;
    const auto texts = type == ValueType::String ? strings() : std::vector<std::string_view>();
    const auto element = [&](uint64_t i) -> std::string {
        if (type == ValueType::String) return printable(texts[i], is_array ? 40 : 120);
        if (type == ValueType::Bool) return integer(i) != 0 ? "true" : "false";
        return holds_integers() ? std::to_string(integer(i)) : fmt::format("{:.7g}", number(i));
    };
    if (!is_array) return element(0);
    std::string out = "[";
    for (uint64_t i = 0; i < std::min(count, shown); ++i) out += (i == 0 ? "" : ", ") + element(i);
    return out + (count > shown ? fmt::format(", ... {} in all]", count) : "]");
}

}  // namespace tandem::gguf
