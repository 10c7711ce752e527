#include "ops/exchange/gpu/family.h"
#include "ops/core/gpu/sizes.h"
#include "ops/exchange/checks.h"

namespace tandem::ops::gpu {

void add_exchange_kernels(KernelTable& table, const Queue& queue) {
    const auto launch = [&queue](const auto& op) { run(queue, op); };
    table.add<Await, Raise>(launch);
    table.add_checked<Dispatch, PrefetchExpert, CopyRows>(launch);
    table.add_checked<FetchExperts>([&queue](const FetchExperts& op) {
        for (const FetchExperts::Part& part : op.parts) check_movable(part.source);
        run(queue, op);
    });
}

}  // namespace tandem::ops::gpu
