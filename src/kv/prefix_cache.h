// Snapshots of sequences, found by their tokens: in the host's memory, and on disk if there is a folder for that.
#pragma once

#include <chrono>
#include <deque>
#include <future>

#include "kv/disk.h"

namespace tandem::kv {

enum class Source { None, Memory, Disk };

struct Restored {
    Source source = Source::None;
    int length = 0;
    int parting = 0;     // the most that it shares with an earlier prompt, whether or not a snapshot is there
    std::string miss{};  // why more was not restored, unless the rest is simply new
};

struct Usage {
    uint64_t entries = 0, bytes = 0;
};

// The search for one prompt's best snapshot. It may be dropped at any time.
class Lookup {
public:
    // Returns when its read from disk is done, or after that long.
    void wait_for(std::chrono::milliseconds longest) const {
        if (read_.valid()) read_.wait_for(longest);
    }

private:
    friend class PrefixCache;
    Lookup(Prefix prompt, int limit) : prompt_(std::move(prompt)), limit_(limit) {}

    Prefix prompt_;
    int limit_;
    Restored best_;
    State state_;  // of the best so far
    // The disk's entry that is being read, and how much of the prompt it has.
    std::shared_future<State> read_;
    Entry reading_;
    int reading_length_ = 0;
};

// One thread at a time may use it.
class PrefixCache {
public:
    // `disk` may be null.
    PrefixCache(uint64_t memory_budget, const Digest& seed, const StateSpec& spec, std::unique_ptr<Disk> disk);
    // Writes what the disk was too slow for.
    ~PrefixCache();

    [[nodiscard]] bool enabled() const { return has_memory_ || disk_; }
    // How much of the prompt a lookup would find.
    [[nodiscard]] int available(std::span<const Token> prompt) const;

    // Looks for as much of the prompt's first `limit` tokens as is cached. Another thread reads the disk.
    [[nodiscard]] Lookup look_up(std::span<const Token> prompt, int limit);
    // Takes a lookup as far as it can go without waiting, and returns whether it has finished.
    [[nodiscard]] bool poll(Lookup& lookup);
    // Gives the sequence what a finished lookup found, unless it already holds as much of the prompt.
    Restored restore(Sequence& sequence, const Lookup& lookup);
    // Renews the snapshot that serves that length of the lookup's prompt, if there is one in memory.
    void renew(const Lookup& lookup, int length) { memory_.renew_at(lookup.prompt_, length); }

    void save(Sequence& sequence, const SavePoint& point, Mark mark);
    // These two are `save` in halves, for a snapshot that may turn out not to be needed.
    [[nodiscard]] Entry take(Sequence& sequence, const SavePoint& point, Mark mark) const;
    void add(const Entry& taken);

    // The shortest entry on disk that other arithmetic wrote, and that a context of this length can rebuild.
    [[nodiscard]] std::optional<Entry> stale_entry(int context) const;
    void remove_from_disk(const Entry& entry) { disk_->remove(entry.prefix->name); }

    [[nodiscard]] Usage in_memory() const { return {memory_.entries().size(), memory_.bytes()}; }
    [[nodiscard]] Usage on_disk() const;

private:
    [[nodiscard]] std::span<const SavedPage> known_pages(const Prefix& prefix) const;
    void read_better(Lookup& lookup);
    void store(Entry entry, const std::function<State()>& state);
    [[nodiscard]] bool goes_to_disk(Mark mark) const;
    void keep_in_memory(Entry entry);
    void explain(const Prefix& prompt, int limit, Restored& restored) const;

    bool has_memory_;
    Digest seed_;
    size_t page_bytes_;
    Catalogue memory_;
    std::deque<Entry> evicted_;  // the latest, without their state, to explain misses
    std::unique_ptr<Disk> disk_;
    // The last owner of a read waits for it, so the cache keeps each until it is done.
    std::vector<std::shared_future<State>> reads_;
};

}  // namespace tandem::kv
