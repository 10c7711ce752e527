#include "model/sequence.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::model {

using backend::page_tokens;

StatePool::StatePool(const Config& config, backend::Backend& backend, backend::Arena& arena, int sequences, int context)
    : backend_(backend), layout_(config, backend), context_(context) {
    const int pages = divide_up(context, page_tokens);
    for (int i = 0; i < sequences; ++i)
        free_slots_.push_back({arena.take(layout_.ring_bytes), arena.take<std::byte*>(pages)});
    for (int i = 0; i < sequences * pages; ++i) free_pages_.push_back(arena.take(layout_.page_bytes));
    std::ranges::reverse(free_pages_);
}

Sequence::Sequence(StatePool& pool) : pool_(pool) {
    if (pool.free_slots_.empty()) fail("every sequence that the model was loaded for is in use");
    pages_.reserve(divide_up(pool.context_, page_tokens));
    tokens_.reserve(pool.context_);
    slot_ = pool.free_slots_.back();
    pool.free_slots_.pop_back();
}

Sequence::~Sequence() {
    pool_.free_pages_.insert(pool_.free_pages_.end(), pages_.rbegin(), pages_.rend());
    pool_.free_slots_.push_back(slot_);
}

bool Sequence::can_truncate(int length) const {
    return length == 0 || (length > 0 && length <= this->length() && furthest_ - length <= rollback_slack);
}

void Sequence::truncate(int length) {
    if (!can_truncate(length)) fail("a sequence that reached {} tokens cannot return to {}", furthest_, length);
    tokens_.resize(length);
    if (length == 0) furthest_ = 0;
    for (; int(pages_.size()) > divide_up(length, page_tokens); pages_.pop_back())
        pool_.free_pages_.push_back(pages_.back());
}

void Sequence::check_room(size_t count) const {
    if (tokens_.size() + count > size_t(pool_.context_))
        refuse("{} tokens do not fit the context of {}", tokens_.size() + count, pool_.context_);
}

void Sequence::extend(std::span<const int32_t> tokens, std::vector<backend::Row>& rows) {
    check_room(tokens.size());
    const int begin = length();
    const int end = begin + int(tokens.size());
    const size_t had = pages_.size();
    for (; int(pages_.size()) * page_tokens < end; pool_.free_pages_.pop_back())
        pages_.push_back(pool_.free_pages_.back());
    if (pages_.size() > had)
        pool_.backend_.upload(slot_.page_table + had, &pages_[had], (pages_.size() - had) * sizeof(std::byte*));

    for (const int32_t token : tokens) {
        rows.push_back({token, length(), begin, end, slot_.rings, slot_.page_table});
        tokens_.push_back(token);
    }
    furthest_ = std::max(furthest_, end);
}

backend::Row Sequence::last_row() const {
    return {tokens_.at(tokens_.size() - 1), length() - 1, length() - 1, length(), slot_.rings, slot_.page_table};
}

std::vector<std::byte> Sequence::live_state() const {
    const StateLayout& layout = pool_.layout_;
    std::vector<std::byte> copy(layout.ring_bytes + pages_.size() * layout.page_bytes);
    pool_.backend_.download(copy.data(), slot_.rings, layout.ring_bytes);
    std::vector<std::byte*> pages;
    for (const std::byte* page : pages_) {
        pages.push_back(&copy[layout.ring_bytes + pages.size() * layout.page_bytes]);
        pool_.backend_.download(pages.back(), page, layout.page_bytes);
    }
    const backend::Row next{0, length(), length(), length(), copy.data(), pages.data()};

    std::vector<std::byte> live;
    const auto append = [&](const std::byte* entry, int bytes) { live.insert(live.end(), entry, entry + bytes); };
    for (const LayerState& layer : layout.layers) {
        for (const backend::Recent& ring : {layer.window, layer.projections, layer.index_projections})
            for (int p = std::max(0, length() - (ring.slots - rollback_slack)); p < length(); ++p)
                append(ring.ring_entry(next, p), ring.entry_bytes);
        for (const backend::Compressed& rows : {layer.keys, layer.index_keys})
            for (int n = 0; n < rows.visible(length() - 1); ++n) append(rows.entry(next, n), rows.entry_bytes);
    }
    return live;
}

}  // namespace tandem::model
