#include "kv/state_pool.h"

#include "base/error.h"
#include "device/cpu/pages.h"

namespace tandem::kv {

size_t StatePool::bytes(const StateSpec& spec, const PoolSize& size) {
    ops::Arena slot, page;
    slot.take(spec.ring_bytes());
    slot.take<std::byte*>(divide_up(size.context, ops::page_tokens));
    page.take(spec.page_bytes());
    return size.sequences * slot.used() + size.pages * page.used();
}

StatePool::StatePool(StateSpec spec, const PoolSize& size, device::Device& device, ops::Arena& arena)
    : device_(device), spec_(std::move(spec)), context_(size.context) {
    for (int i = 0; i < size.sequences; ++i)
        free_slots_.push_back(
            {i, arena.take(spec_.ring_bytes()), arena.take<std::byte*>(divide_up(context_, ops::page_tokens))});
    for (int i = 0; i < size.pages; ++i) free_.push_back({arena.take(spec_.page_bytes())});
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
    const auto page = take_filled(*copy);
    remember(page, copy);
    return page;
}

StatePool::Handle StatePool::take_filled(std::span<const std::byte> bytes) {
    const auto page = take();
    try {
        device_.upload(page->memory, bytes.data(), spec_.page_bytes());
    } catch (...) {
        release(page);
        throw;
    }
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
    const auto copy = std::make_shared<std::vector<std::byte>>(spec_.page_bytes());
    device_.download(copy->data(), page->memory, copy->size());
    return copy;
}

std::byte* StatePool::staging() {
    if (staging_) return staging_.get();
    const size_t bytes = round_up(std::max(spec_.ring_bytes(), spec_.page_bytes()), device::cpu::huge_page_bytes);
    staging_ = device::cpu::allocate_pages(bytes);
    try {
        staging_pin_ = device_.pin({staging_.get(), bytes});
    } catch (const RunError&) {  // copies are then only slower
    }
    return staging_.get();
}

std::span<const std::byte> StatePool::download_staged(const std::byte* from, size_t bytes) {
    device_.download(staging(), from, bytes);
    return {staging(), bytes};
}

void StatePool::upload_staged(std::byte* to, size_t bytes, const std::function<void(std::span<std::byte>)>& fill) {
    fill({staging(), bytes});
    device_.upload(to, staging(), bytes);
    device_.wait();  // a GPU reads pinned memory after the call has returned
}

}  // namespace tandem::kv
