#include "kv/state_spec.h"

#include <algorithm>

namespace tandem::kv {

int StateSpec::Part::first_live(int length) const {
    const int read_end = group > 0 ? round_up(length + 1, group) : length;
    return is_ring() ? std::max(0, read_end - (slots - rollback_slack)) : 0;
}

StateSpec::Part StateSpec::add_ring(const char* name, int layer, int entry_bytes, int positions, int group) {
    parts_.push_back({name, layer, ring_bytes_, entry_bytes, positions + rollback_slack, 0, group});
    ring_bytes_ += size_t(entry_bytes) * parts_.back().slots;
    return parts_.back();
}

StateSpec::Part StateSpec::add_paged(const char* name, int layer, int entry_bytes, int tokens_per_entry) {
    parts_.push_back({name, layer, page_bytes_, entry_bytes, 0, tokens_per_entry});
    page_bytes_ += round_up<size_t>(size_t(entry_bytes) * (ops::page_tokens / tokens_per_entry), 16);
    return parts_.back();
}

template <class Visit>
size_t StateSpec::for_each_live_slots(int earliest, int length, const Visit& visit) const {
    size_t packed = 0;
    for (const Part& part : parts_) {
        if (!part.is_ring()) continue;
        for (int position = part.first_live(earliest); position < length;) {
            const int slot = position % part.slots, count = std::min(length - position, part.slots - slot);
            const size_t bytes = size_t(count) * part.entry_bytes;
            visit(part.offset + size_t(slot) * part.entry_bytes, packed, bytes);
            packed += bytes;
            position += count;
        }
    }
    return packed;
}

size_t StateSpec::packed_ring_bytes(int earliest, int length) const {
    return for_each_live_slots(earliest, length, [](size_t, size_t, size_t) {});
}

void StateSpec::pack_rings(std::span<const std::byte> rings, int earliest, int length,
                           std::span<std::byte> packed) const {
    for_each_live_slots(earliest, length, [&](size_t in_rings, size_t in_packed, size_t bytes) {
        std::ranges::copy(rings.subspan(in_rings, bytes), packed.subspan(in_packed).begin());
    });
}

void StateSpec::unpack_rings(std::span<const std::byte> packed, int earliest, int length,
                             std::span<std::byte> rings) const {
    for_each_live_slots(earliest, length, [&](size_t in_rings, size_t in_packed, size_t bytes) {
        std::ranges::copy(packed.subspan(in_packed, bytes), rings.subspan(in_rings).begin());
    });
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
