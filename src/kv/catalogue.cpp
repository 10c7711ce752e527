#include "kv/catalogue.h"

#include <algorithm>

namespace tandem::kv {
namespace {

using ops::page_tokens;

// A conversation's next prompt may depart a few tokens before an entry's end.
bool continues(const Prefix& later, const Entry& earlier) {
    const int least_shared = std::max({earlier.earliest, earlier.length() - rollback_slack, 1});
    return later.length() > earlier.length() && later.shared_with(*earlier.prefix) >= least_shared;
}

template <class Entries>
auto* entry_named(Entries& entries, const Digest& name) {
    const auto found = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.prefix->name == name; });
    return found != entries.end() ? &*found : nullptr;
}

}  // namespace

Prefix::Prefix(std::span<const Token> of, const Digest& seed) : tokens(of.begin(), of.end()), name(seed) {
    Sha256 hash;
    for (; of.size() >= page_tokens; of = of.subspan(page_tokens)) {
        name = hash.add(name).add(std::as_bytes(of.first(page_tokens))).finish();
        pages.push_back(name);
    }
    name = hash.add(name).add(std::as_bytes(of)).finish();
}

int Prefix::shared_with(const Prefix& other) const {
    size_t same = 0;
    for (size_t differing = std::min(pages.size(), other.pages.size()); same < differing;) {
        const size_t middle = (same + differing) / 2;
        pages[middle] == other.pages[middle] ? same = middle + 1 : differing = middle;
    }
    const auto rest = [&](const Prefix& of) { return std::span(of.tokens).subspan(same * page_tokens); };
    return int(std::to_address(std::ranges::mismatch(rest(*this), rest(other)).in1) - tokens.data());
}

const Entry* Catalogue::find(const Digest& name) const { return entry_named(entries_, name); }

Match Catalogue::best(const Prefix& prompt, int limit) const {
    Match best;
    for (const Entry& entry : entries_) {
        if (!entry.foreign.empty() || entry.length() <= best.length || entry.earliest > limit) continue;
        const int length = std::min(prompt.shared_with(*entry.prefix), limit);
        if (length >= entry.earliest && length > best.length) best = {&entry, length};
    }
    return best;
}

void Catalogue::visit(const Prefix& prompt) {
    ++clock_;
    const Entry* nearest = best(prompt, prompt.length()).entry;
    for (Entry& entry : entries_)
        if (&entry == nearest || (entry.mark == Mark::Shared && entry.foreign.empty() && continues(prompt, entry)))
            entry.used = clock_;
}

void Catalogue::renew(const Digest& name, Mark mark) {
    Entry* entry = entry_named(entries_, name);
    if (entry == nullptr) return;
    entry->used = clock_;
    if (mark == Mark::Shared || entry->mark == Mark::Tail || (mark == Mark::Prompt && entry->mark != Mark::Shared))
        entry->mark = mark;
}

void Catalogue::renew_at(const Prefix& prompt, int length) {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return entry.foreign.empty() && entry.earliest <= length && length <= entry.length() &&
               prompt.shared_with(*entry.prefix) >= length;
    });
    if (found != entries_.end()) found->used = clock_;
}

// An entry is worth the tokens that it saves, divided by the requests since its last use. The place where a
// conversation will come back counts in full, so a short request displaces a long conversation only when that is long
// forgotten.
double Catalogue::worth(const Entry& entry) const {
    if (!entry.foreign.empty() && !entry.stale) return -1 / double(1 + entry.used);
    const bool in_full = entry.mark == Mark::Shared || (entry.mark == Mark::Prompt && !entry.continued);
    // A tail's snapshot counts as at least one spacing, since the entry just before it may be evicted first.
    const int base =
        entry.mark == Mark::Tail ? std::min(entry.base, std::max(entry.length() - tail_spacing, 0)) : entry.base;
    return double(entry.length() - (in_full ? 0 : base)) / double(1 + clock_ - entry.used);
}

std::vector<Removed> Catalogue::add(Entry entry) {
    const bool fits = entry.own_bytes + entry.prefix->pages.size() * entry.page_bytes <= budget_;
    const Digest name = entry.prefix->name;
    entry.used = clock_;
    std::vector<Entry*> earlier_prompts;
    for (Entry& other : entries_) {
        if (!fits || other.foreign != entry.foreign) continue;
        if (continues(*entry.prefix, other)) {
            entry.base = std::max(entry.base, other.length());
            if (entry.mark == Mark::Prompt && other.mark == Mark::Prompt) earlier_prompts.push_back(&other);
        } else if (continues(*other.prefix, entry)) {
            other.base = std::max(other.base, entry.length());
        }
    }
    // This may be a side request that carries the history, after which the conversation returns to the prompt before.
    std::ranges::sort(earlier_prompts, {}, &Entry::length);
    for (size_t i = 0; i + 1 < earlier_prompts.size(); ++i) earlier_prompts[i]->continued = true;
    bytes_ += entry.own_bytes;
    for (const Digest& page : entry.prefix->pages) bytes_ += page_users_[page]++ == 0 ? entry.page_bytes : 0;
    entries_.push_back(std::move(entry));
    if (!fits) return {remove(name)};

    std::vector<Removed> removed;
    while (bytes_ > budget_ || entries_.size() > most_entries_) {
        const auto least = std::ranges::min_element(entries_, {}, [this](const Entry& each) { return worth(each); });
        removed.push_back(remove(Digest(least->prefix->name)));
    }
    return removed;
}

Removed Catalogue::remove(const Digest& name) {
    Entry* place = entry_named(entries_, name);
    Removed removed{std::move(*place), {}};
    entries_.erase(entries_.begin() + (place - entries_.data()));
    const Entry& gone = removed.entry;
    bytes_ -= gone.own_bytes;
    for (const Digest& page : gone.prefix->pages) {
        if (--page_users_[page] > 0) continue;
        page_users_.erase(page);
        bytes_ -= gone.page_bytes;
        removed.pages.push_back(page);
    }
    for (Entry& other : entries_)
        if (other.base == gone.length() && continues(*other.prefix, gone)) other.base = gone.base;
    return removed;
}

void Catalogue::drop_state(const Digest& name) {
    if (Entry* entry = entry_named(entries_, name)) entry->state.reset();
}

}  // namespace tandem::kv
