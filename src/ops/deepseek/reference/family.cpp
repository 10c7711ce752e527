#include "ops/deepseek/reference/family.h"
#include "ops/deepseek/host/family.h"

namespace tandem::ops::deepseek::reference {

void add_kernels(KernelTable& table, const Options& options) {
    add_host_kernels(table);
    table.add<MixStreams>(mix_streams);
    table.add<StoreKeys>([options](const StoreKeys& op) { store_keys(op, options); });
    table.add<SelectKeys>([options](const SelectKeys& op) { select_keys(op, options); });
    table.add<Attend>([options](const Attend& op) { attend(op, options); });
    table.add<WeighStreams>(weigh_streams);
    table.add<MergeStreams>(merge_streams);
    table.add<PoolRows>([options](const PoolRows& op) { pool_rows(op, options); });
    table.add<StoreIndexKeys>([options](const StoreIndexKeys& op) { store_index_keys(op, options); });
    table.add<AddEngram>(add_engram);
}

}  // namespace tandem::ops::deepseek::reference
