// The cases of the exchange operations.
#pragma once

#include "ops/selftest/conformance.h"

namespace tandem::selftest {

extern const Suite exchange_suite;

// A whole dispatch and combine. It leaves a captured graph on the device, which must be dropped before the next case.
// `of_several` adds an owner table and predicted routes.
Case dispatch_case(bool of_several);
// Converts experts into the device's layout and back.
Case move_case(TensorType type);
// The same for experts that are fetched from pinned host memory, of which one may have been prefetched.
Case fetch_case(TensorType type, bool prefetches = false);

}  // namespace tandem::selftest
