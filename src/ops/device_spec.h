// What a plan needs to know about a device. It can be answered for a device that is not present.
#pragma once

#include "device/info.h"
#include "formats/gguf/tensor.h"
#include "ops/activations.h"
#include "ops/limits.h"

namespace tandem::ops {

class DeviceSpec {
public:
    virtual ~DeviceSpec() = default;

    // The description has the memory that is free now.
    [[nodiscard]] virtual device::DeviceInfo info() const = 0;
    // Whether the device's memory is the host's.
    [[nodiscard]] virtual bool is_host() const = 0;
    // Whether the KV cache holds plain floats, as the reference's does, instead of each family's packed form.
    [[nodiscard]] virtual bool float_state() const { return false; }

    // The memory that a tensor needs here; 0 if it is used where it is mapped. Refuses an unsupported shape.
    [[nodiscard]] virtual size_t stored_bytes(const gguf::Tensor& tensor, Use use) const = 0;
    // The set of Form that a product with such weights reads.
    [[nodiscard]] virtual unsigned forms_for(gguf::TensorType type, Use use) const = 0;
    // The same for an approximate Multiply. It includes the exact one's.
    [[nodiscard]] virtual unsigned approximate_forms_for(gguf::TensorType type) const {
        return forms_for(type, Use::Product);
    }
    // The operations' own scratch. Refuses limits that the device cannot serve.
    [[nodiscard]] virtual size_t scratch_bytes(const Limits& limits) const = 0;
};

}  // namespace tandem::ops
