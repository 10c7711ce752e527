// AMD's runtime. VENDOR(Malloc) is hipMalloc.
#pragma once

#include <hip/hip_runtime_api.h>

#define VENDOR(name) hip##name
#define VENDOR_NAME "HIP"
// HIP cannot register pages as read-only: its runtime takes the value of hipHostRegisterReadOnly to mean coarse-grained
// memory. ROCm is also reported to hang when it pins tens of gigabytes of a mapped file, so it is never given one.
#define VENDOR_READ_ONLY std::nullopt
