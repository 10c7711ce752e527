// Reads rows of an embedding table, for back ends whose memory is the host's.
#pragma once

#include "ops/core/operations.h"

namespace tandem::ops {

void embed_row_on_host(const Embed& op, int row_index);
void look_up_on_host(const LookUp& op);

}  // namespace tandem::ops
