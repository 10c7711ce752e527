#include "experts/transit.h"

namespace tandem::experts {

Transit::Transit(const Workload& workload, int slot_count, ops::Arena& arena)
    : slots(slot_count),
      raw(arena.take(slots * workload.largest_expert())),
      ready(arena.take(slots * workload.largest_expert())),
      table(workload.most_experts(), arena) {}

}  // namespace tandem::experts
