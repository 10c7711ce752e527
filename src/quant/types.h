// One description for each weight type: how a block of the file becomes integers and scales.
//
// For weight j of a block b of a quantised type T, with g = j / T::group:
//
//     weight = T::scale(b) · T::group_scale(b, g) · T::code(b, j) − T::offset_scale(b) · T::group_offset(b, g)
//
// The second term exists only where T::has_offset. Activations are rounded in blocks of T::weights.
// A float type has T::value(row, j) instead.
#pragma once

#include "base/portable.h"
#include "gguf/tensor_type.h"
#include "quant/half.h"
#include "quant/iq2_grid.h"

namespace tandem::quant {

using gguf::TensorType;

template <TensorType Type>
struct Sized {
    static constexpr TensorType type = Type;
    static constexpr int weights = gguf::size_of(Type).block_weights;
    static constexpr int bytes = gguf::size_of(Type).block_bytes;
    static constexpr bool quantised = weights > 1;
};

TANDEM_PORTABLE float half_at(const uint8_t* bytes) { return half_to_float(read_unaligned<uint16_t>(bytes)); }

struct F32 : Sized<TensorType::F32> {
    TANDEM_PORTABLE static float value(const uint8_t* row, size_t j) { return read_unaligned<float>(row + 4 * j); }
};

struct F16 : Sized<TensorType::F16> {
    TANDEM_PORTABLE static float value(const uint8_t* row, size_t j) { return half_at(row + 2 * j); }
};

struct BF16 : Sized<TensorType::BF16> {
    TANDEM_PORTABLE static float value(const uint8_t* row, size_t j) {
        return bfloat_to_float(read_unaligned<uint16_t>(row + 2 * j));
    }
};

// scale, 32 signed bytes
struct Q8_0 : Sized<TensorType::Q8_0> {
    static constexpr int group = 32;
    static constexpr bool has_offset = false;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* /*b*/, int /*g*/) { return 1; }
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) { return int8_t(b[2 + j]); }
};

// 16 bytes of 4-bit scales and offsets, 64 bytes of 2-bit codes, scale, offset scale
struct Q2_K : Sized<TensorType::Q2_K> {
    static constexpr int group = 16;
    static constexpr bool has_offset = true;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b + 80); }
    TANDEM_PORTABLE static float offset_scale(const uint8_t* b) { return half_at(b + 82); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return b[g] & 15; }
    TANDEM_PORTABLE static int group_offset(const uint8_t* b, int g) { return b[g] >> 4; }
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) {
        return (b[16 + 32 * (j / 128) + j % 32] >> (2 * (j / 32 % 4))) & 3;
    }
};

// scale, offset scale, 12 bytes of 6-bit scales and offsets, 128 bytes of 4-bit codes
struct Q4_K : Sized<TensorType::Q4_K> {
    static constexpr int group = 32;
    static constexpr bool has_offset = true;
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b); }
    TANDEM_PORTABLE static float offset_scale(const uint8_t* b) { return half_at(b + 2); }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) {
        return g < 4 ? b[4 + g] & 63 : (b[8 + g] & 15) + 16 * (b[g] >> 6);
    }
    TANDEM_PORTABLE static int group_offset(const uint8_t* b, int g) {
        return g < 4 ? b[8 + g] & 63 : (b[8 + g] >> 4) + 16 * (b[4 + g] >> 6);
    }
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) {
        return (b[16 + 32 * (j / 64) + j % 32] >> (4 * (j / 32 % 2))) & 15;
    }
};

// scale, then for each group: four grid indices, four times seven signs, a 4-bit scale. An octet is eight weights.
struct IQ2_XXS : Sized<TensorType::IQ2_XXS> {
    static constexpr int group = 32;
    static constexpr bool has_offset = false;
    static constexpr uint32_t levels = 8 | 25 << 8 | 43 << 16;

    TANDEM_PORTABLE static uint32_t group_word(const uint8_t* b, int g) {
        return read_unaligned<uint32_t>(b + 6 + 8 * size_t(g));
    }
    TANDEM_PORTABLE static int grid_index(const uint8_t* b, int octet) { return b[2 + 8 * (octet / 4) + octet % 4]; }
    // The eighth sign makes the number of negative weights even.
    TANDEM_PORTABLE static uint32_t signs(const uint8_t* b, int octet) {
        const uint32_t seven = (group_word(b, octet / 4) >> (7 * (octet % 4))) & 127;
        return seven | ((0x6996U >> ((seven ^ (seven >> 4)) & 15)) & 1) << 7;
    }
    TANDEM_PORTABLE static float scale(const uint8_t* b) { return half_at(b) * 0.125F; }
    TANDEM_PORTABLE static int group_scale(const uint8_t* b, int g) { return int(2 * (group_word(b, g) >> 28) + 1); }
    TANDEM_PORTABLE static int code(const uint8_t* b, int j) {
        const int level = int(levels >> (8 * ((iq2_xxs_pattern(grid_index(b, j / 8)) >> (2 * (j % 8))) & 3))) & 255;
        return ((signs(b, j / 8) >> (j % 8)) & 1) != 0 ? -level : level;
    }
};

// Weight j of a row, of any type.
template <class T>
TANDEM_PORTABLE float weight(const uint8_t* row, size_t j) {
    if constexpr (T::quantised) {
        const uint8_t* block = row + j / T::weights * T::bytes;
        const int i = int(j % T::weights);
        float value = T::scale(block) * float(T::group_scale(block, i / T::group)) * float(T::code(block, i));
        if constexpr (T::has_offset) value -= T::offset_scale(block) * float(T::group_offset(block, i / T::group));
        return value;
    } else {
        return T::value(row, j);
    }
}

[[noreturn]] void refuse_weight_type(TensorType type);

// Calls visitor(T{}) with the description of a weight type.
template <class Visitor>
decltype(auto) with_type(TensorType type, Visitor&& visitor) {
    switch (type) {
        case TensorType::F32: return visitor(F32{});
        case TensorType::F16: return visitor(F16{});
        case TensorType::BF16: return visitor(BF16{});
        case TensorType::Q8_0: return visitor(Q8_0{});
        case TensorType::Q2_K: return visitor(Q2_K{});
        case TensorType::Q4_K: return visitor(Q4_K{});
        case TensorType::IQ2_XXS: return visitor(IQ2_XXS{});
        default: refuse_weight_type(type);
    }
}

}  // namespace tandem::quant
