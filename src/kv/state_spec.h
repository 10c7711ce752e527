// What a sequence keeps between steps. The pool, the prefix cache and the planner need to know nothing else of a model.
//
// State is addressed by position, and is of two kinds:
//   - A ring buffer holds an entry for each of the last few positions, as a sliding-window KV cache does.
//   - A paged array holds an entry for every few tokens of the whole sequence, in pages of `page_tokens` tokens.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/rows.h"

namespace tandem::kv {

// Ring buffers hold this many positions more than the model reads, so that a step can be rolled back.
constexpr int rollback_slack = 8;

class StateSpec {
public:
    struct Part {
        const char* name;  // for messages
        int layer;
        size_t offset;  // in a sequence's rings, or in each page
        int entry_bytes;
        int slots = 0;             // of a ring buffer; position p is in slot p % slots
        int tokens_per_entry = 0;  // of a paged array
        int group = 0;             // see add_ring

        [[nodiscard]] bool is_ring() const { return slots > 0; }
        // The entries that a later position can read are those in [first_live, end_live).
        [[nodiscard]] int first_live(int length) const;
        [[nodiscard]] int end_live(int length) const { return is_ring() ? length : length / tokens_per_entry; }
    };

    // The model reads `positions` back from a row, the row's own included. With a `group`, only the last row of each
    // group of that many positions reads.
    Part add_ring(const char* name, int layer, int entry_bytes, int positions, int group = 0);
    // `tokens_per_entry` divides `page_tokens`.
    Part add_paged(const char* name, int layer, int entry_bytes, int tokens_per_entry);

    // With half-depth prefill, the ring buffers are valid only at lengths that were planned this many positions ahead.
    int triangle = 0;

    [[nodiscard]] std::span<const Part> parts() const { return parts_; }
    [[nodiscard]] size_t ring_bytes() const { return ring_bytes_; }
    [[nodiscard]] size_t page_bytes() const { return page_bytes_; }

    // Ring buffers are packed to the entries that some length from `earliest` to `length` reads, in order of position.
    // The other slots may hold another sequence's state, or a rejected draft's.
    [[nodiscard]] size_t packed_ring_bytes(int earliest, int length) const;
    void pack_rings(std::span<const std::byte> rings, int earliest, int length, std::span<std::byte> packed) const;
    void unpack_rings(std::span<const std::byte> packed, int earliest, int length, std::span<std::byte> rings) const;

    // A page that holds only `tokens` tokens is packed to their ids and the live entries of each array, in order.
    [[nodiscard]] size_t packed_bytes(int tokens) const;
    void pack(std::span<const std::byte> page, int tokens, std::span<std::byte> packed) const;
    void unpack(std::span<const std::byte> packed, int tokens, std::span<std::byte> page) const;

    // The size of both together, which is all of a snapshot but its whole pages.
    [[nodiscard]] size_t rest_bytes(int earliest, int length) const {
        return packed_ring_bytes(earliest, length) + packed_bytes(length % ops::page_tokens);
    }

private:
    // Calls visit(offset in the page, offset when packed, bytes) for each live range, and returns the packed size.
    template <class Visit>
    size_t for_each_live_range(int tokens, const Visit& visit) const;
    // The same for the ring buffers.
    template <class Visit>
    size_t for_each_live_slots(int earliest, int length, const Visit& visit) const;

    std::vector<Part> parts_;
    size_t ring_bytes_ = 0;
    size_t page_bytes_ = ops::page_tokens * sizeof(int32_t);  // a page starts with its token ids
};

}  // namespace tandem::kv
