// The KV cache of all sequences in device memory: ring buffers and a page table for each, and pages that they share.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "device/device.h"
#include "kv/state_spec.h"
#include "ops/arena.h"

namespace tandem::kv {

// The host's copy of a whole page.
using SavedPage = std::shared_ptr<const std::vector<std::byte>>;

struct PoolSize {
    int sequences;
    int context;  // the most tokens in one sequence
    int pages;
};

// A page that was saved or restored remembers its copy, also while it is free. Restoring that copy again then shares
// the page, and moves no bytes.
class StatePool {
public:
    // The memory that the constructor takes from its arena.
    static size_t bytes(const StateSpec& spec, const PoolSize& size);

    StatePool(StateSpec spec, const PoolSize& size, device::Device& device, ops::Arena& arena);
    StatePool(const StatePool&) = delete;
    StatePool& operator=(const StatePool&) = delete;

    [[nodiscard]] const StateSpec& spec() const { return spec_; }
    [[nodiscard]] int free_pages() const { return int(free_.size()); }

    // Finishes the writes to the rings that steps have deferred. It runs before rings are copied either way.
    std::function<void()> flush = [] {};

private:
    friend class Sequence;

    struct Slot {
        int index;
        std::byte* rings;
        std::byte** page_table;
    };
    struct Page {
        std::byte* memory;
        int users = 0;
        std::weak_ptr<const std::vector<std::byte>> copy{};
        const void* key = nullptr;  // in `by_copy_`
    };
    using Pages = std::list<Page>;
    using Handle = Pages::iterator;

    [[nodiscard]] Handle take();
    [[nodiscard]] Handle take_holding(const SavedPage& copy);
    // Takes a page and uploads a whole page of bytes to it. If that fails, the page stays free.
    [[nodiscard]] Handle take_filled(std::span<const std::byte> bytes);
    void release(Handle page);
    // A null copy marks the page as changed.
    void remember(Handle page, const SavedPage& copy);
    [[nodiscard]] SavedPage download(Handle page) const;
    // A page or a sequence's rings has hundreds of live ranges, so these move all of it in one transfer, through
    // `staging`. What the first returns is valid until the next call of either.
    [[nodiscard]] std::span<const std::byte> download_staged(const std::byte* from, size_t bytes);
    void upload_staged(std::byte* to, size_t bytes, const std::function<void(std::span<std::byte>)>& fill);
    [[nodiscard]] std::byte* staging();

    device::Device& device_;
    StateSpec spec_;
    int context_;
    device::Memory staging_;  // on the host, from its first use
    std::shared_ptr<void> staging_pin_;
    std::vector<Slot> free_slots_;
    Pages used_, free_;  // the first free page is taken next
    std::unordered_map<const void*, Handle> by_copy_;
};

}  // namespace tandem::kv
