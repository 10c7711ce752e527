// One request's use of the prefix cache: what it restores, and where it takes snapshots. docs/caching.md gives the
// rules.
#pragma once

#include <deque>
#include <map>

#include "kv/prefix_cache.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

class RequestSnapshots {
public:
    // Both must outlive it. Nothing is restored or saved if the job or the cache says so.
    RequestSnapshots(kv::PrefixCache& cache, const Job& job, const kv::StateSpec& state, int interval);

    // Starts or continues the lookup without waiting for the disk, and returns whether it has finished.
    [[nodiscard]] bool poll();
    void wait_briefly() const;
    // Follows a finished lookup. Returns nothing if the job looks nothing up.
    std::optional<kv::Restored> restore(kv::Sequence& sequence);

    // Asks for a snapshot at a length that another prompt shares.
    void share_at(int length);
    // The lengths strictly between these two at which a step must copy the ring buffers.
    [[nodiscard]] std::vector<int> inside(int begin, int end) const;
    // The first length, from this one on, that has a snapshot or ends the prompt.
    [[nodiscard]] int next_from(int length) const;
    // Gives up the snapshots that a sequence in the middle of a half-depth prefill can no longer give.
    void drop_unreachable(const kv::Sequence& sequence);

    // Follows a step that took the prompt on from `begin`. `copies` are those of `inside`.
    void after_chunk(kv::Sequence& sequence, int begin, std::span<const kv::SavePoint> copies);
    void after_decode(kv::Sequence& sequence);
    // It does nothing for a sequence that is not whole.
    void save(kv::Sequence& sequence, kv::Mark mark);
    // Follows the request's end, unless it failed.
    void keep_tail_of_answer();

private:
    void want(int length, kv::Mark mark);
    void want_tail(int end, kv::Mark mark);
    void save_at_interval(kv::Sequence& sequence);

    kv::PrefixCache& cache_;
    const Job& job_;
    bool enabled_, has_rings_;
    int interval_;
    std::optional<kv::Lookup> lookup_;
    std::map<int, kv::Mark> wanted_;  // by length
    int last_interval_ = 0;           // the length of the last snapshot that counts for the interval
    int answer_seen_;                 // the length up to which the answer's tail has been taken
    std::deque<kv::Entry> answer_tail_;
};

}  // namespace tandem::engine
