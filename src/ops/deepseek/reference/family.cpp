#include "ops/deepseek/reference/family.h"
#include "ops/deepseek/host/family.h"

namespace tandem::ops::deepseek::reference {

void add_kernels(KernelTable& table, const Options& options) {
    add_host_kernels(table);
    table.add<MixStreams>(mix_streams);
    table.add<StoreKeys>([options](const StoreKeys& op) { store_keys(op, options); });
    table.add<SelectKeys>([options](const SelectKeys& op) { select_keys(op, options); });
    table.add<Attend>(attend);
}

}  // namespace tandem::ops::deepseek::reference
