// The device's memory for the state of all sequences: a slot for each, and pages that they share.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "kv/state_layout.h"
#include "ops/arena.h"

namespace tandem::models {

// The host's copy of a whole page.
using SavedPage = std::shared_ptr<const std::vector<std::byte>>;

// A page that was saved or restored remembers its copy, also while it is free. Restoring that copy again then shares
// the page, and moves no bytes.
class StatePool {
public:
    StatePool(const Config& config, ops::Backend& backend, ops::Arena& arena, int sequences, int context, int pages);
    StatePool(const StatePool&) = delete;
    StatePool& operator=(const StatePool&) = delete;

    [[nodiscard]] const StateLayout& layout() const { return layout_; }
    [[nodiscard]] int free_pages() const { return int(free_.size()); }

    // Finishes the writes to the rings that steps have put off. It runs before rings are copied either way.
    std::function<void()> settle = [] {};

private:
    friend class Sequence;

    struct Slot {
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
    void release(Handle page);
    // A null copy makes it forget.
    void remember(Handle page, const SavedPage& copy);
    [[nodiscard]] SavedPage download(Handle page) const;

    ops::Backend& backend_;
    StateLayout layout_;
    int context_;
    std::vector<Slot> free_slots_;
    Pages used_, free_;  // the first free page is taken next
    std::unordered_map<const void*, Handle> by_copy_;
};

}  // namespace tandem::models
