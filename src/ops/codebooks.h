// Brings the codebooks of a mixed tensor to a device.
#pragma once

#include "device/device.h"
#include "formats/quant/dequantise.h"

namespace tandem::ops {

// `to` has room for each of the tensor's matrices.
inline void upload_codebooks(device::Device& device, const gguf::Tensor& tensor, quant::Codebooks* to) {
    const std::vector<quant::Codebooks> codebooks = quant::codebooks_of(tensor);
    device.upload(to, codebooks.data(), std::span(codebooks).size_bytes());
}

}  // namespace tandem::ops
