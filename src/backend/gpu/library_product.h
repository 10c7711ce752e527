// A vendor's fastest product of binary16 matrices. It has a summation order of its own, so only approximate modes use
// it.
#pragma once

#include "backend/gpu/runtime.h"

namespace tandem::backend::gpu {

// out[row][g · outputs + o] = Σ_i weights[g][o][i] · input[row][g][i], summed in float32.
struct HalfProduct {
    const uint16_t* weights;
    const uint16_t* input;
    FloatRows out;
    int rows, inputs, outputs, groups;
    std::byte* workspace;  // as ExpansionBuffers has it
};

class LibraryProduct {
public:
    // Loads NVIDIA's library, which is large and so not linked. Refuses if it is not installed.
    static void require();

    explicit LibraryProduct(const Device& device);
    void run(const Stream& stream, const HalfProduct& product) const;

private:
    std::shared_ptr<void> handle_;
};

}  // namespace tandem::backend::gpu
