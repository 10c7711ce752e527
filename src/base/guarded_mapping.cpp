#include "base/guarded_mapping.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace tandem {

// The handler can take no lock, so ranges form a list that only grows. A range is free while its `begin` is null.
struct GuardedMapping::Range {
    std::atomic<std::byte*> begin = nullptr;
    std::atomic<size_t> size = 0;
    std::atomic<bool> faulted = false;
    Range* next = nullptr;
};

namespace {

std::atomic<GuardedMapping::Range*> guarded_ranges = nullptr;
struct sigaction earlier_bus_action {};

bool replace_with_zeros(const void* address) {
    for (GuardedMapping::Range* range = guarded_ranges; range != nullptr; range = range->next) {
        std::byte* begin = range->begin;
        const size_t size = range->size;
        const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin);
        if (begin == nullptr || offset >= size || begin != range->begin) continue;
        range->faulted = true;
        return mmap(begin, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    }
    return false;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
    if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr)) return;
    if ((earlier_bus_action.sa_flags & SA_SIGINFO) != 0) return earlier_bus_action.sa_sigaction(signal, info, context);
    sigaction(signal, &earlier_bus_action, nullptr);
    raise(signal);
}

GuardedMapping::Range& guard(std::span<std::byte> bytes) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (guarded_ranges == nullptr) {
        struct sigaction action {};
        action.sa_sigaction = on_bus_error;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK;
        sigaction(SIGBUS, &action, &earlier_bus_action);
    }
    GuardedMapping::Range* range = guarded_ranges;
    while (range != nullptr && range->begin != nullptr) range = range->next;
    if (range == nullptr) guarded_ranges = range = new GuardedMapping::Range{.next = guarded_ranges};
    range->faulted = false;
    range->size = bytes.size();
    range->begin = bytes.data();
    return *range;
}

}  // namespace

GuardedMapping::GuardedMapping(const File& file)
    : mapping_(file, file.size(), PROT_READ), range_(guard(mapping_.bytes())) {}

GuardedMapping::~GuardedMapping() { range_.begin = nullptr; }

bool GuardedMapping::has_faulted() const { return range_.faulted; }

}  // namespace tandem
