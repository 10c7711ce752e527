#include "ops/deepseek/host/family.h"
#include <algorithm>
#include "ops/deepseek/checks.h"

namespace tandem::ops::deepseek {

namespace {

void append_kv(const AppendKv& op) {
    for (const RingBuffer& ring : op.rings) {
        if (ring.slots == 0) continue;
        for (int r = 0; r < op.rows.count; ++r) {
            const Row& row = op.rows.at[r];
            if (ring.keeps(row)) std::copy_n(ring.fresh_entry(r), ring.entry_bytes, ring.ring_entry(row, row.position));
        }
    }
}

void accept(const Accept& op) {
    for (int index = 0; index < op.block; ++index) op.write(index);
}

}  // namespace

void add_host_kernels(KernelTable& table) {
    table.add_checked<AppendKv>(append_kv);
    table.add<Accept>(accept);
}

}  // namespace tandem::ops::deepseek
