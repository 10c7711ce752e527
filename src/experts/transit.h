// The two areas of the main device's memory through which experts come and go.
//
// Experts arrive in `raw`, in the file's layout. For prefill they are arranged into `ready`, which frees `raw` for the
// next layer. In a swap, the expert that leaves is restored into `ready` and sent from there.
#pragma once

#include "experts/expert_store.h"

namespace tandem::experts {

struct Transit {
    Transit(const Workload& workload, int slot_count, ops::Arena& arena);

    int slots;
    int for_fetching = 0;  // the last slots, which serve on-demand fetch and which swaps leave alone
    std::byte *raw, *ready;
    PlaceTable table;  // lists a layer's hot experts and those in `ready`
};

}  // namespace tandem::experts
