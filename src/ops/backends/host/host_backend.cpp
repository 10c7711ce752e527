#include "ops/backends/host/host_backend.h"

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/format.h"

namespace tandem::ops {
namespace {

class HostCopier final : public Copier {
public:
    void copy(void* to, const void* from, size_t bytes) override { memcpy(to, from, bytes); }
    void wait() override {}
};

}  // namespace

Memory HostBackend::allocate(size_t bytes) {
    static constexpr std::align_val_t alignment{256};
    void* memory = operator new(bytes, alignment, std::nothrow);
    if (memory == nullptr) fail("cannot allocate {} of system memory", format_bytes(bytes));
    return {static_cast<std::byte*>(memory), [](std::byte* allocated) { operator delete(allocated, alignment); }};
}

void HostBackend::upload(void* to, const void* from, size_t bytes) {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

void HostBackend::download(void* to, const void* from, size_t bytes) { upload(to, from, bytes); }

std::unique_ptr<Copier> HostBackend::open_copier() { return std::make_unique<HostCopier>(); }

void HostBackend::arrange(const Matrix& experts, std::byte* to) {
    upload(to, experts.data, experts.count * experts.file_bytes());
}

void HostBackend::mark(int index) { marks_.at(index) = Clock::now(); }

std::vector<double> HostBackend::marks(int count) {
    std::vector<double> seconds(count);
    for (int i = 0; i < count; ++i) seconds[i] = std::chrono::duration<double>(marks_.at(i) - marks_[0]).count();
    return seconds;
}

}  // namespace tandem::ops
