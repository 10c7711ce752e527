// An open device with its kernels. Code that needs only one of the four interfaces should take only that one.
#pragma once

#include <span>
#include "device/device.h"
#include "device/graphs.h"
#include "ops/device_spec.h"
#include "ops/operations.h"
#include "ops/tile_choices.h"

namespace tandem::ops {

using device::Copier;
using device::DeviceInfo;
using device::Memory;
using device::Progress;

struct WeightLoad {
    const gguf::Tensor* tensor;
    Use use;
    std::byte* to;  // stored_bytes(*tensor, use) long
};

class Backend : public DeviceSpec, public device::Device, public device::Graphs, public Operations {
public:
    // Reads the tensors into this back end's layout.
    virtual void load(std::span<const WeightLoad> weights, const Progress& progress) = 0;
    // These convert adjacent experts from the file's layout into this back end's, and back. Both layouts have the same
    // size, both sides are in its memory, and both calls are ordered with the operations.
    virtual void arrange(const Matrix& experts, std::byte* to) = 0;
    virtual void restore(const Matrix& experts, std::byte* to) = 0;

    // Allocates scratch_bytes(limits), after which no operation within the limits allocates. Drops every graph.
    virtual void prepare(const Limits& limits) = 0;
    // Only a GPU has such choices. Drops every graph.
    virtual void choose_tiles(const TileChoices& /*tiles*/) {}
};

}  // namespace tandem::ops
