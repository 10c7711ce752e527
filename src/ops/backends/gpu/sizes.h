// The memory that the GPU kernels need. It takes no device and no module, so a plan can be made for one that is absent.
#pragma once

#include "ops/core/gpu/sizes.h"
#include "ops/device_spec.h"

namespace tandem::ops::gpu {

// A piece stays in the processor's cache between the read and the copy, and holds at least one row of tiles.
constexpr size_t loader_piece_bytes = size_t{4} << 20;
constexpr unsigned most_loader_threads = 16;
constexpr size_t loader_staging_bytes = most_loader_threads * loader_piece_bytes;

// The largest scratch of any family, or of the loader.
size_t shared_scratch_bytes(const Target& target, const Limits& limits);

// The part of DeviceSpec that a GPU answers from its architecture alone. `Interface` is DeviceSpec for a described
// GPU, and Backend for an open one.
template <class Interface>
class Sized : public Interface {
public:
    explicit Sized(std::string_view architecture) : target_(architecture) {}

    [[nodiscard]] bool is_host() const override { return false; }
    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, Use use) const override {
        return tiled_bytes(tensor, use);
    }
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, Use use) const override { return form_for(type, use); }
    [[nodiscard]] unsigned approximate_forms_for(gguf::TensorType type) const override {
        return approximate_forms(target_, type);
    }
    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        return shared_scratch_bytes(target_, limits);
    }

protected:
    [[nodiscard]] const Target& target() const { return target_; }

private:
    Target target_;
};

}  // namespace tandem::ops::gpu
