#include "backend/host/remember.h"

#include <algorithm>

namespace tandem::backend {

void remember_on_host(const Remember& op) {
    for (const Recent& recent : op.recent) {
        if (recent.slots == 0) continue;
        for (int r = 0; r < op.rows.count; ++r) {
            const Row& row = op.rows.at[r];
            if (recent.keeps(row))
                std::copy_n(recent.fresh_entry(r), recent.entry_bytes, recent.ring_entry(row, row.position));
        }
    }
}

}  // namespace tandem::backend
