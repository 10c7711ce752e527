#include "device/gpu/vendor.h"

#include <cuda.h>
#include <dlfcn.h>

#include "base/error.h"
#include "base/format.h"

namespace tandem::device::gpu {
namespace {

constexpr int oldest_architecture = 8;

// The tests build AMD's kernel bodies for CUDA. That module names their architecture, and keeps to its limits.
#ifdef TANDEM_TWIN_OF
constexpr std::string_view twin_of = TANDEM_TWIN_OF;
#else
constexpr std::string_view twin_of;
#endif

cudaDeviceProp properties_of(int index) {
    cudaDeviceProp properties{};
    vendor::check(cudaGetDeviceProperties(&properties, index), "to describe a device");
    return properties;
}

std::string dotted(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

// None of these calls makes a context.
DeviceInfo describe_unopened(int index) {
    const cudaDeviceProp properties = properties_of(index);
    DeviceInfo info{fmt::format("cuda:{}", index), properties.name, properties.totalGlobalMem};
    int driver = 0;
    vendor::check(cudaDriverGetVersion(&driver), "to describe the driver");
    info.architecture =
        twin_of.empty() ? fmt::format("sm_{}{}", properties.major, properties.minor) : std::string(twin_of);
    info.runtime = fmt::format("CUDA {}, driver {}", dotted(CUDART_VERSION), dotted(driver));
    info.integrated = properties.integrated != 0 || twin_of == "gfx1151";
    return info;
}

// The runtime has loaded the driver by now. Linking to it would keep the module from loading where there is none.
template <class Function>
Function* driver_function(const char* name) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
    if (function == nullptr) fail("the NVIDIA driver lacks {}", name);
    return reinterpret_cast<Function*>(function);
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver)
        fail("there is no NVIDIA driver for CUDA {} or later", CUDART_VERSION / 1000);
    vendor::check(status, "to find a device");
    std::vector<DeviceInfo> devices;
    for (int index = 0; index < count; ++index)
        if (properties_of(index).major >= oldest_architecture) devices.push_back(describe_unopened(index));
    if (devices.empty()) fail("no NVIDIA GPU has compute capability {}.0 or later", oldest_architecture);
    return devices;
}

// The runtime cannot be asked this without creating the context.
bool vendor::context_is_held(int index) {
    CUdevice device = 0;
    unsigned flags = 0;
    int active = 0;
    const bool known = driver_function<decltype(cuDeviceGet)>("cuDeviceGet")(&device, index) == CUDA_SUCCESS &&
                       driver_function<decltype(cuDevicePrimaryCtxGetState)>("cuDevicePrimaryCtxGetState")(
                           device, &flags, &active) == CUDA_SUCCESS;
    return !known || active != 0;
}

DeviceInfo vendor::describe(int index) {
    DeviceInfo info = describe_unopened(index);
    check(cudaSetDevice(index), "to open a device");
    check(cudaMemGetInfo(&info.free_bytes, &info.total_bytes), "to measure free memory");
    // The twin reports so small a pool that almost every allocation goes to host memory.
    if (twin_of == "gfx1151") info.total_bytes = info.free_bytes = 129 << 20;
    return info;
}

Capabilities vendor::capabilities_of(int index, const void* any_kernel) {
    const cudaDeviceProp properties = properties_of(index);
    cudaFuncAttributes built{};
    if (cudaFuncGetAttributes(&built, any_kernel) != cudaSuccess) {
        cudaGetLastError();
        refuse("the CUDA module was not built for {}; build it with CMAKE_CUDA_ARCHITECTURES={}{}", properties.name,
               properties.major, properties.minor);
    }
    if (!twin_of.empty()) return {properties.multiProcessorCount, 64 << 10, false};
    // Code for an older architecture lacks PDL's wait instruction, even on a newer device.
    return {properties.multiProcessorCount, properties.sharedMemPerBlockOptin, built.ptxVersion >= 90};
}

Memory vendor::allocate_on_host(size_t bytes) {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), fmt::format("to pin {} of host memory", format_bytes(bytes)).c_str());
    return {static_cast<std::byte*>(memory), cudaFreeHost};
}

void vendor::load_kernel(const Capabilities& capabilities, const void* kernel, const LaunchShape& shape) {
    cudaFuncAttributes built{};
    check(cudaFuncGetAttributes(&built, kernel), "to describe a kernel");
    check_shared_memory(capabilities, built.sharedSizeBytes + shape.shared_bytes);
    // The attribute only rises, since graphs and other threads may launch this kernel with another size.
    if (const auto most = int(capabilities.shared_limit - built.sharedSizeBytes);
        shape.shared_bytes > 0 && built.maxDynamicSharedSizeBytes < most)
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
              "to reserve shared memory");
}

void vendor::launch(const Capabilities& capabilities, cudaStream_t stream, const void* kernel, const LaunchShape& shape,
                    void** arguments) {
    // Static shared memory alone is at most 48 KiB, which every GPU has.
    if (shape.shared_bytes > 0) load_kernel(capabilities, kernel, shape);
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{dim3(shape.blocks.x, shape.blocks.y, shape.blocks.z),
                                    dim3(shape.threads),
                                    shape.shared_bytes,
                                    stream,
                                    &overlap,
                                    capabilities.has_pdl ? 1U : 0U};
    check(cudaLaunchKernelExC(&config, kernel, arguments), "to launch a kernel");
}

void vendor::upload_graph(cudaGraphExec_t graph, cudaStream_t stream) {
    check(cudaGraphUpload(graph, stream), "to upload a step's graph");
}

}  // namespace tandem::device::gpu
