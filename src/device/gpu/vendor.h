// Where the two runtimes differ by more than a prefix. cuda/ and hip/ each define these, and the build puts one of
// those folders on the include path.
#pragma once

#include <vendor_api.h>

#include "device/gpu/runtime.h"

namespace tandem::device::gpu::vendor {

// Throws a RunError that says what was being done.
void check(VENDOR(Error_t) status, const char* doing);

// This also makes the device current.
DeviceInfo describe(int index);
// Refuses a device that the module has no code for.
Capabilities capabilities_of(int index, const void* any_kernel);

// Host memory with the same address on the device. It is not coherent, which only the exchange operations need.
Memory allocate_on_host(size_t bytes);

void launch(const Capabilities& capabilities, VENDOR(Stream_t) stream, const void* kernel, const LaunchShape& shape,
            void** arguments);
void upload_graph(VENDOR(GraphExec_t) graph, VENDOR(Stream_t) stream);

}  // namespace tandem::device::gpu::vendor
