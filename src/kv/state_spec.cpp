#include "kv/state_spec.h"

#include <algorithm>

namespace tandem::kv {

int StateSpec::Part::first_live(int length) const {
    return is_ring() ? std::max(0, length - (slots - rollback_slack)) : 0;
}

StateSpec::Part StateSpec::add_ring(const char* name, int layer, int entry_bytes, int positions) {
    parts_.push_back({name, layer, ring_bytes_, entry_bytes, positions + rollback_slack});
    ring_bytes_ += size_t(entry_bytes) * parts_.back().slots;
    return parts_.back();
}

StateSpec::Part StateSpec::add_paged(const char* name, int layer, int entry_bytes, int tokens_per_entry) {
    parts_.push_back({name, layer, page_bytes_, entry_bytes, 0, tokens_per_entry});
    page_bytes_ += round_up<size_t>(size_t(entry_bytes) * (ops::page_tokens / tokens_per_entry), 16);
    return parts_.back();
}

void StateSpec::clear_dead_slots(std::span<std::byte> rings, int earliest, int length) const {
    for (const Part& part : parts_) {
        if (!part.is_ring()) continue;
        for (int position = length; position < part.first_live(earliest) + part.slots; ++position)
            std::fill_n(&rings[part.offset + size_t(position % part.slots) * part.entry_bytes], part.entry_bytes,
                        std::byte{});
    }
}

template <class Visit>
size_t StateSpec::for_each_live_range(int tokens, const Visit& visit) const {
    size_t packed = tokens * sizeof(int32_t);
    visit(0, 0, packed);
    for (const Part& part : parts_) {
        if (part.is_ring()) continue;
        const size_t bytes = size_t(part.end_live(tokens)) * part.entry_bytes;
        visit(part.offset, packed, bytes);
        packed += bytes;
    }
    return packed;
}

size_t StateSpec::packed_bytes(int tokens) const {
    return for_each_live_range(tokens, [](size_t, size_t, size_t) {});
}

void StateSpec::pack(std::span<const std::byte> page, int tokens, std::span<std::byte> packed) const {
    for_each_live_range(tokens, [&](size_t in_page, size_t in_packed, size_t bytes) {
        std::ranges::copy(page.subspan(in_page, bytes), packed.subspan(in_packed).begin());
    });
}

void StateSpec::unpack(std::span<const std::byte> packed, int tokens, std::span<std::byte> page) const {
    for_each_live_range(tokens, [&](size_t in_page, size_t in_packed, size_t bytes) {
        std::ranges::copy(packed.subspan(in_packed, bytes), page.subspan(in_page).begin());
    });
}

}  // namespace tandem::kv
