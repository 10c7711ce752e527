// The copy of a step's entries into their rings, for back ends whose memory is the host's.
#pragma once

#include "backend/operations.h"

namespace tandem::backend {

void remember_on_host(const Remember& op);

}  // namespace tandem::backend
