// The speed of the host's memory, against which decode is judged.
#pragma once

#include "ops/backends/cpu/workers.h"

namespace tandem::ops::cpu {

// Gives the bytes a second in the best of several passes of all the threads over memory far larger than the caches.
double measure_read_rate(Workers& workers);

}  // namespace tandem::ops::cpu
