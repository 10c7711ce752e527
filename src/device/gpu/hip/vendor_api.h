// AMD's runtime. VENDOR(Malloc) is hipMalloc.
#pragma once

#include <hip/hip_runtime_api.h>

#define VENDOR(name) hip##name
#define VENDOR_NAME "HIP"
#define VENDOR_READ_ONLY 0x08  // hipHostRegisterReadOnly, which the headers of the compile check lack
