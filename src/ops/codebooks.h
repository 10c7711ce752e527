// Brings the codebooks of a mixed tensor to a back end.
#pragma once

#include "formats/quant/dequantise.h"
#include "ops/backend.h"

namespace tandem::ops {

// `to` has room for each of the tensor's matrices.
inline void upload_codebooks(Backend& backend, const gguf::Tensor& tensor, quant::Codebooks* to) {
    const std::vector<quant::Codebooks> codebooks = quant::codebooks_of(tensor);
    backend.upload(to, codebooks.data(), std::span(codebooks).size_bytes());
}

}  // namespace tandem::ops
