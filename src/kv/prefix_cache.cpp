#include "kv/prefix_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tandem::kv {
namespace {

constexpr size_t most_memory_entries = 2048, remembered_evictions = 32;

Usage usage_of(const Catalogue& catalogue) { return {catalogue.entries().size(), catalogue.bytes()}; }

bool is_done(const std::shared_future<State>& read) {
    return read.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

PrefixCache::PrefixCache(uint64_t memory_budget, const Digest& seed, const StateSpec& spec, std::unique_ptr<Disk> disk)
    : has_memory_(memory_budget > 0),
      seed_(seed),
      page_bytes_(spec.page_bytes()),
      memory_(memory_budget, most_memory_entries),
      disk_(std::move(disk)) {}

PrefixCache::~PrefixCache() {
    if (!disk_) return;
    reads_.clear();
    disk_->wait();  // until then, it may list an entry that it will fail to write or find missing
    for (const Entry& entry : memory_.entries()) {
        const bool written =
            disk_->inspect([&](const Catalogue& on) { return on.find(entry.prefix->name) != nullptr; });
        if (!written && goes_to_disk(entry.mark))
            disk_->put({entry.prefix, entry.mark, entry.earliest, 0, 0, entry.state}, true);
    }
}

Usage PrefixCache::on_disk() const { return disk_ ? disk_->inspect(usage_of) : Usage(); }

int PrefixCache::available(std::span<const Token> prompt) const {
    const Prefix prefix(prompt, seed_);
    const auto in = [&](const Catalogue& catalogue) { return catalogue.best(prefix, prefix.length()).length; };
    return std::max(in(memory_), disk_ ? disk_->inspect(in) : 0);
}

std::span<const SavedPage> PrefixCache::known_pages(const Prefix& prefix) const {
    std::span<const SavedPage> known;
    for (const Entry& entry : memory_.entries()) {
        const size_t pages = prefix.shared_with(*entry.prefix) / ops::page_tokens;
        if (pages > known.size()) known = std::span(entry.state->pages).first(pages);
    }
    return known;
}

void PrefixCache::keep_in_memory(Entry entry) {
    if (!has_memory_) return;
    entry.own_bytes = entry.state->rest.size() + std::span(entry.prefix->tokens).size_bytes();
    entry.page_bytes = page_bytes_;
    for (Removed& removed : memory_.add(std::move(entry))) {
        removed.entry.state.reset();
        evicted_.push_back(std::move(removed.entry));
        if (evicted_.size() > remembered_evictions) evicted_.pop_front();
    }
}

Lookup PrefixCache::look_up(std::span<const Token> prompt, int limit) {
    Lookup lookup(Prefix(prompt, seed_), limit);
    memory_.visit(lookup.prompt_);
    if (const Match nearest = memory_.best(lookup.prompt_, limit); nearest.entry != nullptr) {
        lookup.best_ = {Source::Memory, nearest.length};
        lookup.state_ = nearest.entry->state;
    }
    if (!disk_) return lookup;
    disk_->visit(lookup.prompt_);
    read_better(lookup);
    return lookup;
}

// Starts to read the disk's best entry, unless that is no better or has just failed.
void PrefixCache::read_better(Lookup& lookup) {
    const auto [found, length] = disk_->inspect([&](const Catalogue& catalogue) {
        const Match match = catalogue.best(lookup.prompt_, lookup.limit_);
        return std::pair(match.entry != nullptr ? *match.entry : Entry(), match.length);
    });
    const bool failed = found.prefix && lookup.reading_.prefix && lookup.reading_.prefix->name == found.prefix->name;
    if (length <= lookup.best_.length || failed) return;
    lookup.reading_ = found;
    lookup.reading_length_ = length;
    const std::span<const SavedPage> known = known_pages(*found.prefix);
    lookup.read_ = std::async(std::launch::async, &Disk::load, disk_.get(), found, length,
                              std::vector(known.begin(), known.end()));
    std::erase_if(reads_, is_done);
    reads_.push_back(lookup.read_);
}

bool PrefixCache::poll(Lookup& lookup) {
    if (!lookup.read_.valid() || !is_done(lookup.read_)) return !lookup.read_.valid();
    const State loaded = std::exchange(lookup.read_, {}).get();
    std::erase_if(reads_, is_done);
    // A damaged entry has been deleted, which brings up the next best.
    if (!loaded) {
        read_better(lookup);
        return !lookup.read_.valid();
    }
    const Entry& found = lookup.reading_;
    lookup.state_ = loaded;
    lookup.best_ = {Source::Disk, lookup.reading_length_};
    disk_->renew(found.prefix->name, found.mark);
    const bool is_whole = loaded->pages.size() == found.prefix->pages.size();
    if (is_whole && memory_.find(found.prefix->name) == nullptr)
        keep_in_memory({found.prefix, found.mark, found.earliest, 0, 0, loaded});
    return true;
}

Restored PrefixCache::restore(Sequence& sequence, const Lookup& lookup) {
    Restored restored = lookup.best_;
    if (restored.length > sequence.length())
        sequence.restore(std::span(lookup.prompt_.tokens).first(restored.length), *lookup.state_);
    restored.length = sequence.length();
    explain(lookup.prompt_, lookup.limit_, restored);
    return restored;
}

// The entry that has most in common with the prompt explains the miss.
void PrefixCache::explain(const Prefix& prompt, int limit, Restored& restored) const {
    int most = -1;
    const auto consider = [&](const Entry& entry, bool evicted) {
        const int shared = std::min(prompt.shared_with(*entry.prefix), limit);
        if (entry.mark != Mark::Answer && entry.mark != Mark::Tail && entry.foreign.empty())
            restored.parting = std::max(restored.parting, shared);
        const bool unusable = evicted || !entry.foreign.empty();
        // Every prompt starts alike, so an entry that cannot serve counts only if it would have served better.
        if (unusable ? shared < entry.earliest || shared <= std::max(most, restored.length + rollback_slack)
                     : shared <= most)
            return;
        most = shared;
        if (evicted) {
            restored.miss = fmt::format("the snapshot at token {} was evicted; --cache-memory keeps more", shared);
        } else if (unusable) {
            restored.miss = fmt::format("the snapshot at token {} is from {}", shared, entry.foreign);
        } else if (shared > restored.length || (shared < entry.length() && shared < limit)) {
            restored.miss = fmt::format("it departs from the nearest cached text at token {}", shared);
        } else {
            restored.miss.clear();
        }
    };
    for (const Entry& entry : memory_.entries()) consider(entry, false);
    if (disk_)
        disk_->inspect([&](const Catalogue& catalogue) {
            for (const Entry& entry : catalogue.entries()) consider(entry, false);
        });
    for (const Entry& entry : evicted_) consider(entry, true);
    if (most < 0) restored.miss = "nothing is cached for it, from token 0";
}

// Every turn takes several snapshots of its tail, and writing them would wear a disk for little gain.
bool PrefixCache::goes_to_disk(Mark mark) const { return disk_ && (mark != Mark::Tail || !has_memory_); }

// `state` is called only if a cache lacks the entry.
void PrefixCache::store(Entry entry, const std::function<State()>& state) {
    const Digest& name = entry.prefix->name;
    // An earlier snapshot of the same tokens may not reach back as far.
    const auto falls_short = [&](const Catalogue& catalogue) {
        const Entry* earlier = catalogue.find(name);
        return earlier != nullptr && earlier->earliest > entry.earliest;
    };
    if (falls_short(memory_)) memory_.remove(name);
    if (disk_ && disk_->inspect(falls_short)) disk_->remove(name);

    memory_.renew(name, entry.mark);
    const Entry* known = memory_.find(name);
    const bool for_memory = has_memory_ && known == nullptr;
    const bool for_disk = goes_to_disk(entry.mark) && !disk_->renew(name, entry.mark);
    if (!for_memory && !for_disk) return;

    entry.state = known != nullptr ? known->state : state();
    entry.earliest = entry.state->earliest;
    if (for_disk) disk_->put(entry, false);
    if (for_memory) keep_in_memory(std::move(entry));
}

void PrefixCache::save(Sequence& sequence, const SavePoint& point, Mark mark) {
    if (!enabled() || point.length == 0) return;
    const auto prefix = std::make_shared<const Prefix>(sequence.tokens().first(point.length), seed_);
    store({prefix, mark, point.earliest},
          [&] { return std::make_shared<SavedState>(sequence.save(point, known_pages(*prefix))); });
}

Entry PrefixCache::take(Sequence& sequence, const SavePoint& point, Mark mark) const {
    const auto prefix = std::make_shared<const Prefix>(sequence.tokens().first(point.length), seed_);
    return {prefix, mark, point.earliest,
            0,      0,    std::make_shared<SavedState>(sequence.save(point, known_pages(*prefix)))};
}

void PrefixCache::add(const Entry& taken) {
    store(taken, [&] { return taken.state; });
}

std::optional<Entry> PrefixCache::stale_entry(int context) const {
    if (!disk_) return std::nullopt;
    return disk_->inspect([&](const Catalogue& catalogue) {
        std::optional<Entry> shortest;
        for (const Entry& entry : catalogue.entries())
            if (entry.stale && entry.length() <= (shortest ? shortest->length() - 1 : context)) shortest = entry;
        return shortest;
    });
}

}  // namespace tandem::kv
