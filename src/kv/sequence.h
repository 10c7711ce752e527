// The state of one sequence of tokens.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kv/state_pool.h"

namespace tandem::kv {

// A sequence's state in the host's memory, without its tokens.
struct SavedState {
    int length = 0;
    int earliest = 0;              // the least length that it can be restored to
    std::vector<SavedPage> pages;  // the whole ones
    std::vector<std::byte> rest;   // the rings, and then the last page if it is not whole, both packed
    int whole_at = 0;              // see Sequence. No cache holds a state that is not whole
};

// A length that a snapshot is taken at.
struct SavePoint {
    int length = 0;
    int earliest = 0;                  // the least length that the snapshot must serve
    const std::byte* rings = nullptr;  // a step's copy of the ring buffers at that length; null for the sequence's own
};

// It must not outlive its pool.
class Sequence {
public:
    explicit Sequence(StatePool& pool);
    ~Sequence();
    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;

    [[nodiscard]] std::span<const int32_t> tokens() const { return tokens_; }
    [[nodiscard]] int length() const { return int(tokens_.size()); }
    // No other sequence of the pool has this number, which is below the pool's count of them.
    [[nodiscard]] int index() const { return slot_.index; }
    [[nodiscard]] bool has_rings() const { return pool_.spec_.ring_bytes() > 0; }

    // Ring buffers reach back `rollback_slack` positions from the furthest ever written. A model without any can return
    // to every length, and every model to length 0.
    [[nodiscard]] int earliest() const { return has_rings() ? std::max(furthest_ - rollback_slack, 0) : 0; }
    [[nodiscard]] bool can_truncate(int length) const;
    void truncate(int length);

    // Half-depth prefill leaves the ring buffers incomplete until the length that its rows were computed for. Until
    // then the sequence can only go on, be swapped out, or start again.
    [[nodiscard]] bool is_whole() const { return whole_at_ <= length(); }
    [[nodiscard]] bool can_be_whole_at(int length) const {
        return is_whole() || length >= whole_at_ || length - pool_.spec_.triangle >= this->length();
    }
    void expect_whole_at(int length) { whole_at_ = length; }

    // The free pages that `count` more tokens would take.
    [[nodiscard]] int pages_for(int count) const;
    // Refuses `count` more tokens if they would not fit the context.
    void check_room(size_t count) const;
    // Takes pages for the tokens, and appends the rows of the step that will fill them.
    void extend(std::span<const int32_t> tokens, std::vector<ops::Row>& rows);
    // Records that a failed step may have left the state half written. It can then only be truncated to 0 or restored.
    void lose_state(std::string cause) { lost_to_ = std::move(cause); }

    // The whole sequence, with every length that it can return to.
    [[nodiscard]] SavePoint end() const { return {length(), earliest()}; }
    // A shorter length that it can return to, or that a step copied its `rings` at.
    [[nodiscard]] SavePoint at(int length, const std::byte* rings = nullptr) const {
        return {length, has_rings() ? length : 0, rings};
    }
    // `known` are copies of its first pages that exist already, and are used in place of new ones.
    [[nodiscard]] SavedState save(const SavePoint& point, std::span<const SavedPage> known = {});
    // `tokens` are those that the state was saved with, or the first `earliest` or more of them. The state needs only
    // the pages that hold those.
    void restore(std::span<const int32_t> tokens, const SavedState& state);

    // Everything that a later position can read, in an order that does not depend on how it was computed.
    [[nodiscard]] std::vector<std::byte> live_state() const;

private:
    [[nodiscard]] bool shares_open_page() const;
    void check_intact() const;
    void publish_pages(size_t first);

    StatePool& pool_;
    StatePool::Slot slot_{};
    std::vector<StatePool::Handle> pages_;
    std::vector<int32_t> tokens_;
    int furthest_ = 0, whole_at_ = 0;
    std::string lost_to_;  // the failure, if the state is lost
};

}  // namespace tandem::kv
