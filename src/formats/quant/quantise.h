// Encodes float32 weights in the types that a conversion writes, with the same bytes as llama.cpp's converter.
#pragma once

#include <cstddef>
#include <span>

#include "formats/gguf/tensor_type.h"

namespace tandem::quant {

// `type` is F32, BF16 or Q8_0, and `weights` fills whole blocks of it. Returns false, with `out` unwritten, if a weight
// is infinite or NaN.
//
//   BF16  rounds to nearest, ties to even.
//   Q8_0  d = max|w| / 127 and q = round(w * (1 / d)), with ties away from zero. The block stores d as float16.
[[nodiscard]] bool quantise(gguf::TensorType type, std::span<const float> weights, std::byte* out);

}  // namespace tandem::quant
