#include "device/gpu/vendor.h"

#include <fstream>

#include "base/error.h"
#include "base/format.h"

namespace tandem::device::gpu {
namespace {

// The list has the form ",gfx1151,gfx1201,".
constexpr std::string_view built_for = "," TANDEM_HIP_ARCHITECTURES ",";

hipDeviceProp_t properties_of(int index) {
    hipDeviceProp_t properties{};
    vendor::check(hipGetDeviceProperties(&properties, index), "to describe a device");
    return properties;
}

// Gives the name without features such as ":xnack-".
std::string architecture_of(const hipDeviceProp_t& properties) {
    const std::string name = properties.gcnArchName;
    return name.substr(0, name.find(':'));
}

// What the firmware set aside for the GPU, or 0 if the system does not say.
uint64_t dedicated_bytes(const hipDeviceProp_t& properties) {
    uint64_t bytes = 0;
    std::ifstream(fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.0/mem_info_vram_total", properties.pciDomainID,
                              properties.pciBusID, properties.pciDeviceID)) >>
        bytes;
    return bytes;
}

DeviceInfo describe_unopened(int index) {
    const hipDeviceProp_t properties = properties_of(index);
    DeviceInfo info{fmt::format("hip:{}", index), properties.name, properties.totalGlobalMem};
    int version = 0;
    vendor::check(hipRuntimeGetVersion(&version), "to describe the runtime");
    info.architecture = architecture_of(properties);
    info.runtime = fmt::format("HIP {}.{}.{}", version / 10'000'000, version / 100'000 % 100, version % 100'000);
    // Not every runtime sets the flag, and all of gfx115x are integrated.
    info.integrated = properties.integrated != 0 || info.architecture.starts_with("gfx115");
    return info;
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
    int count = 0;
    const hipError_t status = hipGetDeviceCount(&count);
    if (status == hipErrorNoDevice || (status == hipSuccess && count == 0))
        fail("HIP found no AMD GPU; using one takes access to /dev/kfd, usually by the group `render`");
    vendor::check(status, "to find a device");
    // Asking the runtime about a kernel that it has no code for can end the process.
    std::vector<DeviceInfo> devices;
    std::string other;
    for (int index = 0; index < count; ++index) {
        const std::string architecture = architecture_of(properties_of(index));
        if (built_for.find("," + architecture + ",") != std::string_view::npos)
            devices.push_back(describe_unopened(index));
        else
            other = architecture;
    }
    if (devices.empty())
        fail("the HIP module was built for {}, not {}; see TANDEM_HIP_ARCHITECTURES", TANDEM_HIP_ARCHITECTURES, other);
    return devices;
}

// HIP has no contexts to destroy: a device holds only the memory and streams that are made on it, and a reset would
// take those of every user.
bool vendor::context_is_held(int /*index*/) { return true; }

DeviceInfo vendor::describe(int index) {
    DeviceInfo info = describe_unopened(index);
    check(hipSetDevice(index), "to open a device");
    check(hipMemGetInfo(&info.free_bytes, &info.total_bytes), "to measure free memory");
    // Where the dedicated part is small, the driver gives the runtime a share of host memory instead.
    info.carved_out = info.integrated && info.total_bytes <= dedicated_bytes(properties_of(index));
    return info;
}

Capabilities vendor::capabilities_of(int index, const void* /*any_kernel*/) {
    const hipDeviceProp_t properties = properties_of(index);
    if (properties.warpSize != 32)
        refuse("{} runs waves of {} lanes, and the kernels need 32", properties.name, properties.warpSize);
    return {properties.multiProcessorCount, properties.sharedMemPerBlock, false};
}

Memory vendor::allocate_on_host(size_t bytes) {
    void* memory = nullptr;
    // Coherent memory would bypass the GPU's caches.
    check(hipHostMalloc(&memory, bytes, hipHostMallocNonCoherent),
          fmt::format("to pin {} of host memory", format_bytes(bytes)).c_str());
    return {static_cast<std::byte*>(memory), hipHostFree};
}

void vendor::load_kernel(const Capabilities& capabilities, const void* kernel, const LaunchShape& shape) {
    hipFuncAttributes built{};
    check(hipFuncGetAttributes(&built, kernel), "to describe a kernel");
    check_shared_memory(capabilities, built.sharedSizeBytes + shape.shared_bytes);
}

void vendor::launch(const Capabilities& capabilities, hipStream_t stream, const void* kernel, const LaunchShape& shape,
                    void** arguments) {
    check_shared_memory(capabilities, shape.shared_bytes);
    check(hipLaunchKernel(kernel, dim3(shape.blocks.x, shape.blocks.y, shape.blocks.z), dim3(shape.threads), arguments,
                          shape.shared_bytes, stream),
          "to launch a kernel");
}

// HIP does this when it builds the graph.
void vendor::upload_graph(hipGraphExec_t /*graph*/, hipStream_t /*stream*/) {}

}  // namespace tandem::device::gpu
