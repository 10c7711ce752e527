// AMD's runtime. VENDOR(Malloc) is hipMalloc.
#pragma once

#include <hip/hip_runtime_api.h>

#define VENDOR(name) hip##name
#define VENDOR_NAME "HIP"
