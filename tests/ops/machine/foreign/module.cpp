// A GPU module as another build would leave it.
#include "ops/backends/devices/module.h"

extern "C" const tandem::ops::GpuModule* tandem_gpu_module() {
    static const tandem::ops::GpuModule module{6, nullptr, nullptr, nullptr};
    return &module;
}
