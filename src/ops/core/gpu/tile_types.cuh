// Every tile, and which of them the products of a type use.
#pragma once

#include "ops/core/gpu/tiles_byte_scaled.cuh"
#include "ops/core/gpu/tiles_general.cuh"
#include "ops/core/gpu/tiles_iq.cuh"
#include "ops/core/gpu/tiles_iq1.cuh"
#include "ops/core/gpu/tiles_k.cuh"

namespace tandem::ops::gpu {

// These types have a Tile of their own.
using PackedTypes = decltype(quant::TypeList<quant::F16, quant::BF16>{} + quant::TunedTypes{});

// Calls visitor(T{}) with the type whose product kernels serve a tiled one.
template <class Visitor>
void with_product_type(gguf::TensorType type, const Visitor& visitor) {
    const bool packed = quant::with_type_among(PackedTypes{}, type, [&]<class T>(T) {
        visitor(std::conditional_t<std::is_same_v<T, quant::ROCMFP4_FAST>, quant::MXFP4, T>{});
    });
    if (!packed) visitor(GeneralType{});
}

// `of_launch` is the same number, known only at run time.
template <class T>
TANDEM_DEVICE int tile_size(int of_launch) {
    if constexpr (std::is_same_v<T, GeneralType>) {
        return of_launch;
    } else {
        return tile_bytes<T>;
    }
}

}  // namespace tandem::ops::gpu
