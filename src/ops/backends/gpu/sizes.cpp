#include "ops/backends/gpu/sizes.h"
#include "ops/deepseek/gpu/sizes.h"
#include "ops/gqa/gpu/sizes.h"

namespace tandem::ops::gpu {

size_t shared_scratch_bytes(const Target& target, const Limits& limits) {
    return std::max({
        loader_staging_bytes,
        core_scratch_bytes(target, limits),
        deepseek::gpu::scratch_bytes(target, limits),
        gqa::gpu::scratch_bytes(limits),
    });
}

}  // namespace tandem::ops::gpu
