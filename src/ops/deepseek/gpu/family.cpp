#include "ops/deepseek/gpu/family.h"
#include "ops/deepseek/checks.h"

namespace tandem::ops::deepseek::gpu {

void add_kernels(KernelTable& table, const Queue& queue) {
    const auto launch = [&queue](const auto& op) { run(queue, op); };
    table.add<Accept>(launch);
    table.add_checked<MixStreams, StoreKeys, SelectKeys, Attend, AppendKv, SnapshotKv>(launch);
    table.add_checked<WeighStreams, MergeStreams, PoolRows, StoreIndexKeys, AddEngram>(launch);
}

}  // namespace tandem::ops::deepseek::gpu
