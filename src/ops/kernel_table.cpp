#include "ops/kernel_table.h"
#include "base/error.h"

namespace tandem::ops {

void KernelTable::insert(std::string_view name, AnyKernel kernel) {
    if (!kernels_.try_emplace(name, std::move(kernel)).second) fail("two operations have the name {}", name);
}

void KernelTable::run(const AnyOperation& op) const {
    const auto kernel = kernels_.find(op.name);
    if (kernel == kernels_.end()) refuse("{}: this device has no kernel for the operation", op.name);
    kernel->second(op.arguments);
}

size_t KernelTable::scratch_bytes(const Limits& limits) const {
    size_t bytes = 0;
    for (const auto& state : states_) bytes += state->scratch_bytes(limits);
    return bytes;
}

void KernelTable::prepare(const Limits& limits) {
    for (const auto& state : states_) state->prepare(limits);
}

}  // namespace tandem::ops
