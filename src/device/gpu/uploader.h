// Uploads in a stream's order, after which the host's bytes may be reused at once.
//
// For a discrete GPU the runtime stages pageable memory itself. An integrated GPU can read such memory in place, so its
// runtime need not. Its uploads go through a pinned ring instead, and wait for the stream only when the ring is full.
#pragma once

#include "device/gpu/runtime.h"

namespace tandem::device::gpu {

class Uploader {
public:
    Uploader(const Gpu& device, const Stream& stream);

    void upload(void* to, const void* from, size_t bytes);

private:
    const Gpu& device_;
    const Stream& stream_;
    Memory ring_;  // null for a discrete GPU
    size_t used_ = 0;
};

}  // namespace tandem::device::gpu
