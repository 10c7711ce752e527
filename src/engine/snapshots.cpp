#include "engine/snapshots.h"

#include <algorithm>

namespace tandem::engine {
namespace {

using kv::Mark;
using kv::tail_spacing;

// Clients rewrite the end of a conversation, and the end of the system text. This much of each has snapshots.
constexpr int tail_tokens = 1024;
// The last four messages, and the reply that the prompt opens.
constexpr size_t tail_messages = 5;
// Where a prompt parts from an earlier one, a snapshot must save this many tokens to be worth its memory.
constexpr int min_saving = 64;

}  // namespace

RequestSnapshots::RequestSnapshots(kv::PrefixCache& cache, const Job& job, const kv::StateSpec& state, int interval)
    : cache_(cache),
      job_(job),
      enabled_(job.uses_cache && cache.enabled()),
      has_rings_(state.ring_bytes() > 0),
      interval_(interval),
      answer_seen_(int(job.prompt.size())) {
    share_at(job.shared_length);
    // Without ring buffers, a snapshot serves every shorter length.
    if (!has_rings_) return;
    // With half-depth prefill, the end of a chunk cannot serve the interval.
    for (int64_t length = interval; state.triangle > 0 && length < std::ssize(job.prompt); length += interval)
        want(int(length), Mark::Interval);
    want_tail(job.shared_length, Mark::Shared);
    want_tail(int(job.prompt.size()), Mark::Tail);
    for (const int start : std::span(job.message_starts).last(std::min(job.message_starts.size(), tail_messages)))
        want(start, Mark::Tail);
}

// The first few tokens are not worth a snapshot, and the one at the prompt's end serves the last few.
void RequestSnapshots::want(int length, Mark mark) {
    const int last = int(job_.prompt.size()) - (mark == Mark::Shared ? 1 : kv::rollback_slack + 1);
    if (!enabled_ || length <= kv::rollback_slack || length > last) return;
    if (mark == Mark::Shared || !wanted_.contains(length)) wanted_[length] = mark;
}

void RequestSnapshots::want_tail(int end, Mark mark) {
    end = std::min(end, int(job_.prompt.size()));
    for (int length = std::max(end - tail_tokens, 0) / tail_spacing * tail_spacing; length < end;
         length += tail_spacing)
        want(length, mark);
}

void RequestSnapshots::share_at(int length) { want(length, Mark::Shared); }

bool RequestSnapshots::poll() {
    if (!enabled_ || job_.scores_prompt) return true;
    // The first token is sampled from the last position's logits, which no snapshot has.
    if (!lookup_) lookup_ = cache_.look_up(job_.prompt, int(job_.prompt.size()) - int(job_.max_tokens > 0));
    return cache_.poll(*lookup_);
}

void RequestSnapshots::wait_briefly() const {
    if (lookup_) lookup_->wait_for(std::chrono::milliseconds(1));
}

std::optional<kv::Restored> RequestSnapshots::restore(kv::Sequence& sequence) {
    if (!lookup_) return std::nullopt;
    const kv::Restored found = cache_.restore(sequence, *lookup_);
    for (const auto& [length, mark] : wanted_)
        if (length <= found.length) cache_.renew(*lookup_, length);
    lookup_.reset();
    last_interval_ = found.length;
    if (found.parting >= std::max(found.length, job_.shared_length) + min_saving) share_at(found.parting);
    return found;
}

std::vector<int> RequestSnapshots::inside(int begin, int end) const {
    std::vector<int> lengths;
    for (auto at = wanted_.upper_bound(begin); has_rings_ && at != wanted_.end() && at->first < end; ++at)
        lengths.push_back(at->first);
    return lengths;
}

int RequestSnapshots::next_from(int length) const {
    const auto next = wanted_.lower_bound(length);
    return next != wanted_.end() ? next->first : int(job_.prompt.size());
}

void RequestSnapshots::drop_unreachable(const kv::Sequence& sequence) {
    std::erase_if(wanted_, [&](const auto& wanted) { return !sequence.can_be_whole_at(wanted.first); });
}

void RequestSnapshots::after_chunk(kv::Sequence& sequence, int begin, std::span<const kv::SavePoint> copies) {
    for (auto at = wanted_.upper_bound(begin); at != wanted_.upper_bound(sequence.length()); ++at) {
        const auto copy = std::ranges::find(copies, at->first, &kv::SavePoint::length);
        cache_.save(sequence, copy != copies.end() ? *copy : sequence.at(at->first), at->second);
        if (at->second == Mark::Interval) last_interval_ = at->first;
    }
    if (sequence.length() < std::ssize(job_.prompt)) save_at_interval(sequence);
}

// The answer will be the tail of the next prompt, which need not compute it again. Only its last snapshots are kept.
void RequestSnapshots::after_decode(kv::Sequence& sequence) {
    save_at_interval(sequence);
    const int length = sequence.length() / tail_spacing * tail_spacing;
    if (!enabled_ || !has_rings_ || length <= answer_seen_) return;
    answer_seen_ = length;
    answer_tail_.push_back(cache_.take(sequence, sequence.at(length), Mark::Tail));
    if (std::ssize(answer_tail_) > tail_tokens / tail_spacing + 1) answer_tail_.pop_front();
}

void RequestSnapshots::keep_tail_of_answer() {
    for (const kv::Entry& taken : std::exchange(answer_tail_, {})) cache_.add(taken);
}

void RequestSnapshots::save(kv::Sequence& sequence, Mark mark) {
    if (!sequence.is_whole()) return;
    if (enabled_) cache_.save(sequence, sequence.end(), mark);
    last_interval_ = sequence.length();
}

void RequestSnapshots::save_at_interval(kv::Sequence& sequence) {
    if (sequence.length() / interval_ > last_interval_ / interval_) save(sequence, Mark::Interval);
}

}  // namespace tandem::engine
