// The disk tier's memory: a fixed number of slots, each for one expert of any layer.
//
// A new expert takes the slot of the one that was chosen least often lately, so a rare expert is the next to go. A
// prompt needs nearly every expert. It takes its slots from the layers that it has passed, and leaves the frequent
// experts.
#pragma once

#include <climits>

#include "experts/disk/reader.h"
#include "experts/expert_store.h"
#include "experts/ranking.h"

namespace tandem::experts {

class ExpertCache {
public:
    static constexpr int none = -1;
    static size_t slot_bytes(const Workload& workload);

    // The workload and the ranking must outlive it.
    ExpertCache(const Workload& workload, const Ranking& ranking, uint64_t bytes);

    [[nodiscard]] int capacity() const { return int(slots_.size()); }
    // The expert's slot, or `none`. Its read may still be under way.
    [[nodiscard]] int find(int layer, int expert) const { return slot_of_[layer][expert]; }
    [[nodiscard]] bool is_ready(int slot) const { return slots_[slot].reads_left == 0; }
    [[nodiscard]] Places places(int slot) const { return slots_[slot].places; }

    // The experts of the later layers, and above all of this one, will soon be needed and are the last to be evicted.
    void spare_layers_from(int layer) { first_spared_ = layer; }
    // Starts to read an absent expert. Gives `none` if every slot is pinned or being read.
    [[nodiscard]] int request(int layer, int expert);
    // Notes the reads that have finished, after waiting for one if asked. Returns whether any are left.
    bool collect(bool waits);
    // A pinned slot keeps its expert. Pins count.
    void pin(int slot) { ++slots_[slot].pins; }
    void unpin(int slot) { --slots_[slot].pins; }

    // These two put an expert in without reading the disk. The first gives a pinned slot to write to, or `none`.
    [[nodiscard]] int reserve(int layer);
    void adopt(int slot, int layer, int expert);
    void forget(int slot);

    [[nodiscard]] uint64_t bytes_read() const { return bytes_read_; }
    [[nodiscard]] std::string method() const { return reader_.method(); }

private:
    struct Slot {
        int layer = none, expert = none;
        int reads_left = 0, pins = 0;
        Places places{};
    };

    [[nodiscard]] int evict();
    [[nodiscard]] std::byte* room_of(int slot, int layer, int part) const;

    const Workload& workload_;
    const Ranking& ranking_;
    size_t slot_bytes_;
    std::vector<Slot> slots_;
    std::vector<std::vector<int>> slot_of_;  // [layer][expert]
    device::Memory memory_;
    DiskReader reader_;  // it waits for its reads, so it goes before the memory does
    int reads_left_ = 0, first_spared_ = INT_MAX;
    uint64_t bytes_read_ = 0;
};

}  // namespace tandem::experts
