// Where the two runtimes differ by more than a prefix. cuda/ and hip/ each define these, and the build puts one of
// those folders on the include path.
#pragma once

#include <vendor_api.h>

#include "device/gpu/runtime.h"

namespace tandem::device::gpu::vendor {

// Throws a RunError that says what was being done.
void check(VENDOR(Error_t) status, const char* doing);

// Whether destroying the device's context now could take it from a user in this process.
bool context_is_held(int index);
// This also makes the device current, and so creates its context.
DeviceInfo describe(int index);
// Refuses a device that the module has no code for.
Capabilities capabilities_of(int index, const void* any_kernel);

// Host memory with the same address on the device. It is not coherent, which only the exchange operations need.
Memory allocate_on_host(size_t bytes);

// Fails if a block would take more shared memory than the limit.
void check_shared_memory(const Capabilities& capabilities, size_t bytes);
// Does what the driver would otherwise do at the kernel's first launch.
void load_kernel(const Capabilities& capabilities, const void* kernel, const LaunchShape& shape);
void launch(const Capabilities& capabilities, VENDOR(Stream_t) stream, const void* kernel, const LaunchShape& shape,
            void** arguments);
void upload_graph(VENDOR(GraphExec_t) graph, VENDOR(Stream_t) stream);

}  // namespace tandem::device::gpu::vendor
