#include "kv/state_pool.h"

#include "base/error.h"

namespace tandem::models {

StatePool::StatePool(const Config& config, ops::Backend& backend, ops::Arena& arena, int sequences, int context,
                     int pages)
    : backend_(backend), layout_(config, backend), context_(context) {
    for (int i = 0; i < sequences; ++i)
        free_slots_.push_back(
            {arena.take(layout_.ring_bytes), arena.take<std::byte*>(divide_up(context, ops::page_tokens))});
    for (int i = 0; i < pages; ++i) free_.push_back({arena.take(layout_.page_bytes)});
}

StatePool::Handle StatePool::take() {
    if (free_.empty()) fail("every page of the context pool is in use");
    const auto page = free_.begin();
    used_.splice(used_.end(), free_, page);
    page->users = 1;
    remember(page, nullptr);
    return page;
}

StatePool::Handle StatePool::take_holding(const SavedPage& copy) {
    if (const auto found = by_copy_.find(copy.get()); found != by_copy_.end() && found->second->copy.lock() == copy) {
        const Handle page = found->second;
        if (page->users++ == 0) used_.splice(used_.end(), free_, page);
        return page;
    }
    const auto page = take();
    backend_.upload(page->memory, copy->data(), layout_.page_bytes);
    remember(page, copy);
    return page;
}

void StatePool::release(Handle page) {
    if (--page->users == 0) free_.splice(page->copy.expired() ? free_.begin() : free_.end(), used_, page);
}

void StatePool::remember(Handle page, const SavedPage& copy) {
    if (const auto found = by_copy_.find(page->key); found != by_copy_.end() && found->second == page)
        by_copy_.erase(found);
    page->copy = copy;
    page->key = copy.get();
    if (copy) by_copy_.insert_or_assign(page->key, page);
}

SavedPage StatePool::download(Handle page) const {
    const auto copy = std::make_shared<std::vector<std::byte>>(layout_.page_bytes);
    backend_.download(copy->data(), page->memory, copy->size());
    return copy;
}

}  // namespace tandem::models
