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

void snapshot_kv(const SnapshotKv& op) {
    for (int snapshot = 0; snapshot < op.snapshots.count; ++snapshot)
        for (const RingBuffer& ring : op.rings)
            for (int age = 0; age < ring.slots; ++age)
                if (const auto [from, to] = op.copy_of(snapshot, ring, age); from != nullptr)
                    std::copy_n(from, ring.entry_bytes, to);
}

void accept(const Accept& op) {
    for (int run = 0; run < op.run_count; ++run)
        for (int index = 0; index < op.block; ++index) op.write(run, index);
}

}  // namespace

void add_host_kernels(KernelTable& table) {
    table.add_checked<AppendKv>(append_kv);
    table.add_checked<SnapshotKv>(snapshot_kv);
    table.add<Accept>(accept);
}

}  // namespace tandem::ops::deepseek
