// A vendor's fastest GEMM of binary16 matrices. It has a summation order of its own, so only approximate modes use
// it.
#pragma once

#include "ops/backends/gpu/queue.h"

namespace tandem::ops::gpu {

// out[row][g · outputs + o] = Σ_i weights[g][o][i] · input[row][g][i], summed in float32.
struct HalfGemm {
    const uint16_t* weights;
    const uint16_t* input;
    FloatRows out;
    int rows, inputs, outputs, groups;
    std::byte* workspace;  // as ExpansionBuffers has it
};

class LibraryGemm {
public:
    // Loads NVIDIA's library, which is large and so not linked. Refuses if it is not installed.
    static void require();

    explicit LibraryGemm(const Gpu& device);
    void run(const Stream& stream, const HalfGemm& product) const;

private:
    std::shared_ptr<void> handle_;
};

}  // namespace tandem::ops::gpu
