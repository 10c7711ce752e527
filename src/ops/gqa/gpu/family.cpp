#include "ops/gqa/gpu/family.h"

#include "ops/gqa/checks.h"

namespace tandem::ops::gqa::gpu {

void add_kernels(KernelTable& table, const Queue& queue) {
    table.add_checked<AppendKv, Attend>([&queue](const auto& op) { run(queue, op); });
}

}  // namespace tandem::ops::gqa::gpu
