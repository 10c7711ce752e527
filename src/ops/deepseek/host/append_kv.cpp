#include "ops/deepseek/host/append_kv.h"

#include <algorithm>

namespace tandem::ops {

void append_kv_on_host(const AppendKv& op) {
    for (const RingBuffer& recent : op.recent) {
        if (recent.slots == 0) continue;
        for (int r = 0; r < op.rows.count; ++r) {
            const Row& row = op.rows.at[r];
            if (recent.keeps(row))
                std::copy_n(recent.fresh_entry(r), recent.entry_bytes, recent.ring_entry(row, row.position));
        }
    }
}

}  // namespace tandem::ops
