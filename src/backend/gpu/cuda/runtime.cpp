#include "backend/gpu/runtime.h"

#include <cuda_runtime_api.h>

#include "base/error.h"
#include "base/format.h"

namespace tandem::backend::gpu {
namespace {

constexpr int oldest_architecture = 8;
constexpr size_t default_shared_limit = 32 << 10;  // of 48 KiB, leaving room for a kernel's static part

void check(cudaError_t status, const char* doing) {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    fail("CUDA failed {}: {}", doing, cudaGetErrorString(status));
}

cudaDeviceProp properties_of(int index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "to describe a device");
    return properties;
}

DeviceInfo describe(int index) {
    size_t free = 0;
    size_t total = 0;
    check(cudaSetDevice(index), "to open a device");
    check(cudaMemGetInfo(&free, &total), "to measure free memory");
    const cudaDeviceProp properties = properties_of(index);
    return {fmt::format("cuda:{}", index), properties.name, total, free,
            fmt::format("sm_{}{}", properties.major, properties.minor)};
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver)
        fail("there is no NVIDIA driver for CUDA {} or later", CUDART_VERSION / 1000);
    check(status, "to find a device");
    std::vector<DeviceInfo> devices;
    for (int index = 0; index < count; ++index)
        if (properties_of(index).major >= oldest_architecture) devices.push_back(describe(index));
    if (devices.empty()) fail("no NVIDIA GPU has compute capability {}.0 or later", oldest_architecture);
    return devices;
}

Device::Device(int index, const void* any_kernel) : index_(index) {
    make_current();
    const cudaDeviceProp properties = properties_of(index);
    architecture_ = 10 * properties.major + properties.minor;
    multiprocessors_ = properties.multiProcessorCount;
    shared_limit_ = properties.sharedMemPerBlockOptin;
    cudaFuncAttributes built{};
    if (cudaFuncGetAttributes(&built, any_kernel) != cudaSuccess) {
        cudaGetLastError();
        refuse("the CUDA module was not built for {}; build it with CMAKE_CUDA_ARCHITECTURES={}", properties.name,
               architecture_);
    }
    // Code for an older architecture lacks the instruction that waits, even on a newer device.
    overlaps_launches_ = built.ptxVersion >= 90;
}

void Device::make_current() const { check(cudaSetDevice(index_), "to open a device"); }

DeviceInfo Device::info() const { return describe(index_); }

Memory Device::allocate(size_t bytes) const {
    make_current();
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), fmt::format("to allocate {}", format_bytes(bytes)).c_str());
    return {static_cast<std::byte*>(memory), cudaFree};
}

Memory Device::allocate_pinned(size_t bytes) const {
    make_current();
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), fmt::format("to pin {} of host memory", format_bytes(bytes)).c_str());
    return {static_cast<std::byte*>(memory), cudaFreeHost};
}

std::shared_ptr<void> Device::pin(std::span<std::byte> pages) const {
    make_current();
    const cudaError_t status =
        cudaHostRegister(pages.data(), pages.size(), cudaHostRegisterPortable | cudaHostRegisterMapped);
    if (status == cudaErrorHostMemoryAlreadyRegistered) {  // by another GPU, for all of them
        cudaGetLastError();
        return nullptr;
    }
    check(status, fmt::format("to pin {} of host memory", format_bytes(pages.size())).c_str());
    std::shared_ptr<void> pinned(pages.data(), cudaHostUnregister);
    void* on_device = nullptr;
    check(cudaHostGetDevicePointer(&on_device, pages.data(), 0), "to map host memory");
    if (on_device != pages.data()) fail("this system gives host memory other addresses on the GPU; use one owner");
    return pinned;
}

Stream::Stream(const Device& device) : device_(device) {
    device.make_current();
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "to create a stream");
    stream_.reset(stream, cudaStreamDestroy);
}

void Stream::launch_untyped(const void* kernel, const LaunchShape& shape, const void* parameters) const {
    device_.make_current();
    if (shape.shared_bytes > default_shared_limit)
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(shape.shared_bytes)),
              "to reserve shared memory");
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{dim3(shape.blocks.x, shape.blocks.y, shape.blocks.z),
                                    dim3(shape.threads),
                                    shape.shared_bytes,
                                    stream_.get(),
                                    &overlap,
                                    device_.overlaps_launches() ? 1U : 0U};
    void* argument = const_cast<void*>(parameters);
    check(cudaLaunchKernelExC(&config, kernel, &argument), "to launch a kernel");
}

void Stream::upload(void* to, const void* from, size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_.get()), "to copy to the device");
}

void Stream::download(void* to, const void* from, size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_.get()), "to copy from the device");
    wait();
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
    device_.make_current();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "to copy");
}

void Stream::wait_asleep() const {
    device_.make_current();
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming), "to create an event");
    const std::shared_ptr<CUevent_st> owner(event, cudaEventDestroy);
    check(cudaEventRecord(event, stream_.get()), "to record an event");
    check(cudaEventSynchronize(event), "while copying");
}

void Stream::wait() const { check(cudaStreamSynchronize(stream_.get()), "while running"); }

Graph Stream::record(const std::function<void()>& launches) const {
    device_.make_current();
    cudaGraph_t recorded = nullptr;
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "to start recording");
    try {
        launches();
    } catch (...) {
        if (cudaStreamEndCapture(stream_.get(), &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
        throw;
    }
    check(cudaStreamEndCapture(stream_.get(), &recorded), "to record a step");
    cudaGraphExec_t graph = nullptr;
    const cudaError_t status = cudaGraphInstantiate(&graph, recorded, 0);
    cudaGraphDestroy(recorded);
    check(status, "to build a step's graph");
    Graph owner(graph, cudaGraphExecDestroy);
    // Otherwise the first replay would do it, perhaps while another owner on this GPU is waiting for that replay.
    check(cudaGraphUpload(graph, stream_.get()), "to upload a step's graph");
    wait();
    return owner;
}

void Stream::replay(const Graph& graph) const {
    device_.make_current();
    check(cudaGraphLaunch(graph.get(), stream_.get()), "to replay a step");
}

}  // namespace tandem::backend::gpu
