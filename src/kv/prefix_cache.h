// Snapshots of sequences, found by their tokens: in the host's memory, and on disk if there is a folder for that.
#pragma once

#include <deque>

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

// One thread at a time may use it.
class PrefixCache {
public:
    // `disk` may be null.
    PrefixCache(uint64_t memory_budget, const Digest& seed, const StateSpec& spec, std::unique_ptr<Disk> disk);
    // Writes what the disk was too slow for.
    ~PrefixCache();

    [[nodiscard]] bool enabled() const { return has_memory_ || disk_; }
    // How much of the prompt `restore` would find.
    [[nodiscard]] int available(std::span<const Token> prompt) const;
    // Gives an empty sequence as much of the prompt's first `limit` tokens as is cached.
    Restored restore(Sequence& sequence, std::span<const Token> prompt, int limit);
    void save(Sequence& sequence, Mark mark);

    // The shortest entry on disk that other arithmetic wrote, and that a context of this length can rebuild.
    [[nodiscard]] std::optional<Entry> stale_entry(int context) const;
    void remove_from_disk(const Entry& entry) { disk_->remove(entry.prefix->name); }

    [[nodiscard]] Usage in_memory() const { return {memory_.entries().size(), memory_.bytes()}; }
    [[nodiscard]] Usage on_disk() const;

private:
    [[nodiscard]] std::span<const SavedPage> known_pages(const Prefix& prefix) const;
    void keep_in_memory(Entry entry);
    void explain(const Prefix& prompt, int limit, Restored& restored) const;

    bool has_memory_;
    Digest seed_;
    size_t page_bytes_;
    Catalogue memory_;
    std::deque<Entry> evicted_;  // the latest, without their state, to explain misses
    std::unique_ptr<Disk> disk_;
};

}  // namespace tandem::kv
