// What the kernels' sizes depend on, and how a family counts its scratch. Neither needs a device or a module.
#pragma once

#include <algorithm>
#include <string_view>
#include "ops/arena.h"

namespace tandem::ops::gpu {

// The traits of a GPU architecture, such as "sm_90" or "gfx1151".
struct Target {
    bool amd;
    // Whether the vendor's binary16 GEMM beats the int8 kernels. NVIDIA's other GPUs accumulate in float32 at half
    // rate. This is a rule and not a measurement, so that every start gives the same bytes.
    bool library_pays;

    explicit Target(std::string_view architecture)
        : amd(architecture.starts_with("gfx")),
          library_pays(amd || architecture == "sm_80" || architecture.starts_with("sm_9") ||
                       architecture.starts_with("sm_10")) {}
};

// Operations with buffers run one after another, so each lays them out from the start of one scratch. This is the size
// of one such layout.
template <class Buffers, class... Sizes>
size_t bytes_of(const Sizes&... sizes) {
    Arena counter;
    [[maybe_unused]] const Buffers buffers(counter, sizes...);
    return counter.used();
}

}  // namespace tandem::ops::gpu
