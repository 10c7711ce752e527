// One description for each weight type: how a block of the file becomes integers and scales. block.h gives their form.
#pragma once

#include "formats/quant/byte_scaled_types.h"
#include "formats/quant/codebooks.h"
#include "formats/quant/iq_types.h"
#include "formats/quant/linear_types.h"

namespace tandem::quant {

template <class... Types>
struct TypeList {
    static constexpr TensorType ids[sizeof...(Types)] = {Types::type...};

    template <class... More>
    constexpr TypeList<Types..., More...> operator+(TypeList<More...> /*more*/) const {
        return {};
    }
};

using FloatTypes = TypeList<F32, F16, BF16>;
// These types are common in published files, so each has kernels of its own.
using TunedTypes = TypeList<Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S,
                            MXFP4, ROCMFP4_FAST, ROCMFP3, ROCMFP2, ROCMFP3_MIX, ROCMFP2_MIX>;
// These share one set of kernels, which sums by 16 weights and unpacks through the descriptions.
using GeneralTypes = TypeList<Q4_0, IQ4_NL, IQ4_XS, ROCMFP4, ROCMFP6, ROCMFP8, ROCMFP2_AFFINE, Q4_1, Q5_0, Q5_1>;
using AllTypes = decltype(FloatTypes{} + TunedTypes{} + GeneralTypes{});

// Calls visitor(T{}) with the description of a type, if the list has it. Being constexpr, it serves kernels too.
template <class... Types, class Visitor>
[[gnu::always_inline]] constexpr bool with_type_among(TypeList<Types...> /*list*/, TensorType type, Visitor&& visitor) {
    return ((type == Types::type && (visitor(Types{}), true)) || ...);
}

[[noreturn]] void refuse_weight_type(TensorType type);

// Does the same for any weight type, and refuses a type that cannot hold weights.
template <class Visitor>
void with_type(TensorType type, Visitor&& visitor) {
    if (!with_type_among(AllTypes{}, type, visitor)) refuse_weight_type(type);
}

// These return the whole scale and offset of the group that holds weight j of a block. Both are exact.
template <class T>
TANDEM_PORTABLE float scale_of_weight(const uint8_t* block, int j) {
    return T::scale(block) * float(T::group_scale(block, j / T::group));
}
template <class T>
TANDEM_PORTABLE float offset_of_weight(const uint8_t* block, int j) {
    if constexpr (T::has_offset) return T::offset_scale(block) * float(T::group_offset(block, j / T::group));
    return 0;
}

// Returns weight j of a row, of any type. Only a mixed type needs its matrix's codebooks.
template <class T>
TANDEM_PORTABLE float weight(const uint8_t* row, size_t j, const Codebooks* codebooks = nullptr) {
    if constexpr (T::quantised) {
        const uint8_t* block = row + j / T::weights * T::bytes;
        const int i = int(j % T::weights), code = code_of<T>(block, i);
        auto level = float(code);
        if constexpr (T::has_codebooks)
            level = bfloat_to_float(codebooks->levels[T::codebook(block, i / T::group)][code]);
        return scale_of_weight<T>(block, i) * level - offset_of_weight<T>(block, i);
    } else {
        return T::value(row, j);
    }
}

}  // namespace tandem::quant
