// NVIDIA's runtime. VENDOR(Malloc) is cudaMalloc.
#pragma once

#include <cuda_runtime_api.h>

#define VENDOR(name) cuda##name
#define VENDOR_NAME "CUDA"
#define VENDOR_READ_ONLY cudaHostRegisterReadOnly
