#include "device/gpu/uploader.h"

#include <cstring>

#include "base/portable.h"

namespace tandem::device::gpu {
namespace {

// A decode step uploads a few kilobytes, so the ring lasts for a hundred steps or more.
constexpr size_t ring_bytes = size_t{1} << 20;
// Uploads share no cache line, so the GPU cannot hold a stale copy of the start of one.
constexpr size_t ring_alignment = 256;

}  // namespace

Uploader::Uploader(const Gpu& device, const Stream& stream)
    : device_(device), stream_(stream), ring_(device.integrated() ? device.allocate_pinned(ring_bytes) : nullptr) {}

void Uploader::upload(void* to, const void* from, size_t bytes) {
    if (!ring_ || bytes > ring_bytes || !device_.is_in_pool(to)) return stream_.upload(to, from, bytes);
    if (used_ + bytes > ring_bytes) {
        stream_.wait();
        used_ = 0;
    }
    std::memcpy(ring_.get() + used_, from, bytes);
    stream_.copy(to, ring_.get() + used_, bytes);
    used_ += round_up(bytes, ring_alignment);
}

}  // namespace tandem::device::gpu
