// The state of one sequence of tokens, and the pool that it comes from.
#pragma once

#include <span>
#include <vector>

#include "backend/arena.h"
#include "model/state_layout.h"

namespace tandem::model {

// Rings and page tables for `sequences` sequences, and pages for all of them at full length.
class StatePool {
public:
    StatePool(const Config& config, backend::Backend& backend, backend::Arena& arena, int sequences, int context);

    [[nodiscard]] const StateLayout& layout() const { return layout_; }

private:
    friend class Sequence;

    struct Slot {
        std::byte* rings;
        std::byte** page_table;
    };

    backend::Backend& backend_;
    StateLayout layout_;
    int context_;
    std::vector<Slot> free_slots_;
    std::vector<std::byte*> free_pages_;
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

    // The rings reach back `rollback_slack` positions from the furthest ever written. Length 0 is always possible.
    [[nodiscard]] bool can_truncate(int length) const;
    void truncate(int length);

    // Refuses `count` more tokens if they would not fit the context.
    void check_room(size_t count) const;
    // Takes pages for the tokens, and appends the rows of the step that will fill them.
    void extend(std::span<const int32_t> tokens, std::vector<backend::Row>& rows);

    [[nodiscard]] backend::Row last_row() const;

    // Everything that a later position can read, in an order that does not depend on how it was computed.
    [[nodiscard]] std::vector<std::byte> live_state() const;

private:
    StatePool& pool_;
    StatePool::Slot slot_{};
    std::vector<std::byte*> pages_;
    std::vector<int32_t> tokens_;
    int furthest_ = 0;
};

}  // namespace tandem::model
