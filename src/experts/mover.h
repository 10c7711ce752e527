// Moves experts to and from the main device while it computes: it prefetches them for one layer of prefill, or
// swaps them for adaptive placement.
//
// Both owners keep what they had until the copies are done, so no step ever waits for a swap.
#pragma once

#include "experts/local_owner.h"
#include "experts/ranking.h"
#include "experts/roster.h"
#include "experts/transit_cache.h"
#include "experts/worker_thread.h"

namespace tandem::experts {

class Mover {
public:
    // `source` is the owner whose experts prefill can stream from host memory, or null.
    Mover(ops::Backend& main, ExpertStore& hot, Transit& transit, const Workload& workload, Roster& roster,
          LocalOwner* source);
    ~Mover();

    // Gives seconds for each byte, or 0 if the source has no experts of the wanted layers.
    double measure_link(const std::function<bool(int layer)>& wanted);

    [[nodiscard]] TransitCache& cache() { return cache_; }
    [[nodiscard]] const TransitCache& cache() const { return cache_; }

    // Starts copying cold experts, as many as fit beside the cache. No swap may be under way.
    void prefetch(int layer, std::vector<int> experts);
    [[nodiscard]] std::span<const int> prefetched() const { return prefetched_; }
    // Names more experts that follow those, as far as they fit. Gives a table of all of them and the hot experts, which
    // main may use after `finish_prefetch`. Main must be idle.
    const PlaceTable& extend_prefetch(std::vector<int> experts);
    // Copies those that follow, and waits for all.
    void finish_prefetch();

    // Starts at most one swap in each layer, the most useful first, and in each other layer may admit an expert to the
    // cache. Call it between steps, with no swap under way.
    void begin_swaps(const Ranking& ranking);
    // Call it between steps. If the copies are done, both owners switch to their new experts. Returns true if no swap
    // is under way afterwards.
    bool settle_swaps(bool wait);

    [[nodiscard]] uint64_t swaps() const { return swaps_done_; }
    [[nodiscard]] uint64_t streamed_bytes() const { return streamed_bytes_; }

private:
    struct Copy {
        std::byte* to;
        const std::byte* from;
        size_t bytes;
    };

    struct Move {
        Swap swap;
        Seat* seat;  // gives the expert that comes, and takes the one that leaves
        int index;   // among that seat's swaps of the round
    };

    void begin_swap(const Swap& swap, Seat& seat, int index);
    void begin_admissions(const Ranking& ranking);
    void settle_admissions();
    void add_copies(int layer, const Places& to, const Places& from);
    void queue_copies();
    void start_swap_copies();
    void add_streamed(std::span<const int> experts, size_t first_slot);
    [[nodiscard]] Slots stream_slots(std::byte* area, std::span<const int> experts, size_t first_slot) const;
    [[nodiscard]] Slots swap_slot(std::byte* area, int layer, int index) const;

    ops::Backend& main_;
    ExpertStore& hot_;
    Transit& transit_;
    const Workload& workload_;
    Roster& roster_;
    LocalOwner* source_;
    std::unique_ptr<device::Copier> copier_;
    std::vector<std::function<void()>> fills_;  // run before the copies
    std::vector<Copy> copies_;
    int prefetched_layer_ = 0;
    std::vector<int> prefetched_, following_;
    std::vector<Move> swaps_;
    TransitCache cache_;
    std::vector<TransitCache::Admission> admissions_;  // they arrive in the slots after those of the swaps
    uint64_t swaps_done_ = 0, streamed_bytes_ = 0;
    WorkerThread copy_thread_;
};

}  // namespace tandem::experts
