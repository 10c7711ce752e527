// AMD's runtime. VENDOR(Malloc) is hipMalloc.
#pragma once

#include <hip/hip_runtime_api.h>

#define VENDOR(name) hip##name
#define VENDOR_NAME "HIP"
// HIP cannot register pages as read-only. It ignores hipHostRegisterReadOnly, and its runtime takes that flag's value
// to mean coarse-grained memory.
#define VENDOR_READ_ONLY hipHostRegisterDefault
