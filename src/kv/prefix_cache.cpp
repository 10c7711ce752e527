#include "kv/prefix_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tandem::kv {
namespace {

constexpr size_t most_memory_entries = 256, remembered_evictions = 32;

Usage usage_of(const Catalogue& catalogue) { return {catalogue.entries().size(), catalogue.bytes()}; }

}  // namespace

PrefixCache::PrefixCache(uint64_t memory_budget, const Digest& seed, const StateSpec& spec, std::unique_ptr<Disk> disk)
    : has_memory_(memory_budget > 0),
      seed_(seed),
      page_bytes_(spec.page_bytes()),
      memory_(memory_budget, most_memory_entries),
      disk_(std::move(disk)) {}

PrefixCache::~PrefixCache() {
    if (!disk_) return;
    disk_->wait();  // until then, it may list an entry that it will fail to write or find missing
    for (const Entry& entry : memory_.entries()) {
        const bool written =
            disk_->inspect([&](const Catalogue& on) { return on.find(entry.prefix->name) != nullptr; });
        if (!written) disk_->put({entry.prefix, entry.mark, entry.earliest, 0, 0, entry.state}, true);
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

Restored PrefixCache::restore(Sequence& sequence, std::span<const Token> prompt, int limit) {
    const Prefix prefix(prompt, seed_);
    memory_.visit(prefix);
    if (disk_) disk_->visit(prefix);

    const Match nearest = memory_.best(prefix, limit);
    Restored restored{nearest.entry != nullptr ? Source::Memory : Source::None, nearest.length};
    State state = nearest.entry != nullptr ? nearest.entry->state : nullptr;
    // A damaged entry is deleted, which brings up the next best.
    for (Digest tried{}; disk_;) {
        const auto [found, length] = disk_->inspect([&](const Catalogue& catalogue) {
            const Match match = catalogue.best(prefix, limit);
            return std::pair(match.entry != nullptr ? *match.entry : Entry(), match.length);
        });
        if (length <= restored.length || std::exchange(tried, found.prefix->name) == found.prefix->name) break;
        const State loaded = disk_->load(found, length, known_pages(*found.prefix));
        if (!loaded) continue;
        state = loaded;
        restored = {Source::Disk, length};
        disk_->renew(found.prefix->name, found.mark);
        const bool is_whole = state->pages.size() == found.prefix->pages.size();
        if (is_whole && memory_.find(found.prefix->name) == nullptr)
            keep_in_memory({found.prefix, found.mark, found.earliest, 0, 0, state});
    }
    if (state) sequence.restore(prompt.first(restored.length), *state);
    explain(prefix, limit, restored);
    return restored;
}

// The entry that has most in common with the prompt explains the miss.
void PrefixCache::explain(const Prefix& prompt, int limit, Restored& restored) const {
    int most = -1;
    const auto consider = [&](const Entry& entry, bool evicted) {
        const int shared = std::min(prompt.shared_with(*entry.prefix), limit);
        if (entry.mark != Mark::Answer && entry.foreign.empty()) restored.parting = std::max(restored.parting, shared);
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

void PrefixCache::save(Sequence& sequence, Mark mark) {
    if (!enabled() || sequence.length() == 0) return;
    const auto prefix = std::make_shared<const Prefix>(sequence.tokens(), seed_);
    // A snapshot at the end of an answer may not reach back as far as a prompt's must.
    const auto falls_short = [&](const Catalogue& catalogue) {
        const Entry* entry = catalogue.find(prefix->name);
        return entry != nullptr && entry->earliest > sequence.earliest();
    };
    if (falls_short(memory_)) memory_.remove(prefix->name);
    if (disk_ && disk_->inspect(falls_short)) disk_->remove(prefix->name);

    memory_.renew(prefix->name, mark);
    const Entry* known = memory_.find(prefix->name);
    const bool for_memory = has_memory_ && known == nullptr, for_disk = disk_ && !disk_->renew(prefix->name, mark);
    if (!for_memory && !for_disk) return;

    const State state =
        known != nullptr ? known->state : std::make_shared<SavedState>(sequence.save(known_pages(*prefix)));
    const Entry entry{prefix, mark, state->earliest, 0, 0, state};
    if (for_disk) disk_->put(entry, false);
    if (for_memory) keep_in_memory(entry);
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
