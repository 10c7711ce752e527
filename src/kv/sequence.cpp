#include "kv/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "device/cpu/pages.h"

namespace tandem::kv {

using ops::page_tokens;

Sequence::Sequence(StatePool& pool) : pool_(pool) {
    if (pool.free_slots_.empty()) fail("every sequence that the model was loaded for is in use");
    pages_.reserve(divide_up(pool.context_, page_tokens));
    tokens_.reserve(pool.context_);
    slot_ = pool.free_slots_.back();
    pool.free_slots_.pop_back();
}

Sequence::~Sequence() {
    truncate(0);
    pool_.free_slots_.push_back(slot_);
}

bool Sequence::can_truncate(int length) const {
    return length == 0 ||
           (lost_to_.empty() && is_whole() && length > 0 && length <= this->length() && length >= earliest());
}

void Sequence::truncate(int length) {
    if (!can_truncate(length)) fail("a sequence that reached {} tokens cannot return to {}", furthest_, length);
    tokens_.resize(length);
    whole_at_ = 0;
    if (length == 0) {
        furthest_ = 0;
        lost_to_.clear();
    }
    for (; int(pages_.size()) > divide_up(length, page_tokens); pages_.pop_back()) pool_.release(pages_.back());
}

// Only whole pages are shared, but a sequence can return into one.
bool Sequence::shares_open_page() const { return length() % page_tokens != 0 && pages_.back()->users > 1; }

int Sequence::pages_for(int count) const {
    return divide_up(length() + count, page_tokens) - int(pages_.size()) + int(shares_open_page());
}

void Sequence::publish_pages(size_t first) {
    std::vector<std::byte*> table;
    for (const StatePool::Handle page : std::span(pages_).subspan(first)) table.push_back(page->memory);
    if (!table.empty()) pool_.device_.upload(slot_.page_table + first, table.data(), std::span(table).size_bytes());
}

void Sequence::check_intact() const {
    if (!lost_to_.empty()) fail("the sequence must start again, since an earlier step failed: {}", lost_to_);
}

void Sequence::check_room(size_t count) const {
    check_intact();
    if (tokens_.size() + count > size_t(pool_.context_))
        refuse("{} tokens do not fit the context of {}", tokens_.size() + count, pool_.context_);
}

void Sequence::extend(std::span<const int32_t> tokens, std::vector<ops::Row>& rows) {
    check_room(tokens.size());
    const int begin = length();
    const int end = begin + int(tokens.size());
    size_t unchanged = pages_.size();
    if (shares_open_page()) {
        const auto own = pool_.take_filled(*pool_.download(pages_.back()));
        pool_.release(std::exchange(pages_.back(), own));
        --unchanged;
    }
    if (begin % page_tokens != 0) pool_.remember(pages_.back(), nullptr);
    while (int(pages_.size()) * page_tokens < end) pages_.push_back(pool_.take());
    publish_pages(unchanged);

    for (const int32_t token : tokens) {
        rows.push_back({token, length(), begin, end, slot_.rings, slot_.page_table});
        tokens_.push_back(token);
    }
    furthest_ = std::max(furthest_, end);
}

SavedState Sequence::save(const SavePoint& point, std::span<const SavedPage> known) {
    check_intact();
    if (point.length > length() || (point.rings == nullptr && point.earliest < earliest()))
        fail("a sequence that reached {} tokens cannot be saved from {}", furthest_, point.earliest);
    const StateSpec& spec = pool_.spec_;
    SavedState state{point.length, point.earliest, {}, {}, point.rings == nullptr && !is_whole() ? whole_at_ : 0};
    for (size_t i = 0; i < size_t(point.length / page_tokens); ++i) {
        SavedPage copy = i < known.size() ? known[i] : pages_[i]->copy.lock();
        // In an approximate mode a known copy need not have this page's bytes, so the page remembers only its own.
        if (!copy) {
            copy = pool_.download(pages_[i]);
            pool_.remember(pages_[i], copy);
        }
        state.pages.push_back(std::move(copy));
    }
    state.rest = device::cpu::vector_in_huge_pages(spec.rest_bytes(point.earliest, point.length));
    const std::span rest(state.rest);
    if (has_rings()) {
        pool_.flush();
        spec.pack_rings(pool_.download_staged(point.rings != nullptr ? point.rings : slot_.rings, spec.ring_bytes()),
                        point.earliest, point.length, rest);
    }
    if (const int open = point.length % page_tokens; open > 0)
        spec.pack(pool_.download_staged(pages_[state.pages.size()]->memory, spec.page_bytes()), open,
                  rest.last(spec.packed_bytes(open)));
    return state;
}

void Sequence::restore(std::span<const int32_t> tokens, const SavedState& state) {
    const StateSpec& spec = pool_.spec_;
    const size_t pages = divide_up<size_t>(tokens.size(), page_tokens);
    const bool needs_open_page = std::ssize(tokens) > state.length - state.length % page_tokens;
    if (std::ssize(tokens) < state.earliest || std::ssize(tokens) > std::min(state.length, pool_.context_) ||
        state.pages.size() + size_t(needs_open_page) < pages ||
        state.rest.size() != spec.rest_bytes(state.earliest, state.length))
        fail("a saved state cannot be restored to {} tokens", tokens.size());
    truncate(0);
    if (int(pages) > pool_.free_pages()) fail("the context pool has no room for {} tokens", tokens.size());

    for (const SavedPage& copy : std::span(state.pages).first(pages - size_t(needs_open_page)))
        pages_.push_back(pool_.take_holding(copy));
    if (needs_open_page) {
        pages_.push_back(pool_.take());
        const int open = state.length % page_tokens;
        pool_.upload_staged(pages_.back()->memory, spec.page_bytes(), [&](std::span<std::byte> page) {
            spec.unpack(std::span(state.rest).last(spec.packed_bytes(open)), open, page);
        });
    }
    publish_pages(0);
    if (has_rings()) {
        pool_.flush();
        pool_.upload_staged(slot_.rings, spec.ring_bytes(), [&](std::span<std::byte> rings) {
            spec.unpack_rings(state.rest, state.earliest, state.length, rings);
        });
    }
    tokens_.assign(tokens.begin(), tokens.end());
    furthest_ = state.earliest + rollback_slack;
    whole_at_ = state.whole_at;
}

std::vector<std::byte> Sequence::live_state() const {
    const StateSpec& spec = pool_.spec_;
    std::vector<std::byte> rings(spec.ring_bytes());
    pool_.flush();
    if (!rings.empty()) pool_.device_.download(rings.data(), slot_.rings, rings.size());
    std::vector<SavedPage> pages;
    for (const auto page : pages_) pages.push_back(pool_.download(page));

    std::vector<std::byte> live;
    for (const StateSpec::Part& part : spec.parts()) {
        const int capacity = part.is_ring() ? part.slots : page_tokens / part.tokens_per_entry;
        for (int n = part.first_live(length()); n < part.end_live(length()); ++n) {
            const std::byte* holder = part.is_ring() ? rings.data() : pages[n / capacity]->data();
            const std::byte* entry = holder + part.offset + size_t(n % capacity) * part.entry_bytes;
            live.insert(live.end(), entry, entry + part.entry_bytes);
        }
    }
    return live;
}

}  // namespace tandem::kv
