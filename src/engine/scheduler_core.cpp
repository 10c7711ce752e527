#include "engine/scheduler_core.h"

#include <algorithm>

#include "base/format.h"
#include "engine/decode_step.h"
#include "engine/open_cache.h"

namespace tandem::engine {
namespace {

using kv::Mark;
using ops::page_tokens;

// A snapshot inside a prompt costs a chunk of its own, so it must save at least this many tokens.
constexpr int min_saving = 64;
constexpr int min_shared_chunk = 64;
constexpr int max_times_passed = 32;
// Scoring a prompt runs the output head a few rows at a time, and a cancellation must wait for the whole chunk.
constexpr int scoring_chunk = 256;

int pages_of(int tokens) { return divide_up(tokens, page_tokens); }

class SilentListener : public Listener {
    bool on_token(const ScoredToken& /*scored*/) override { return false; }
    void on_end(const Outcome& /*outcome*/) override {}
};

}  // namespace

std::string message_of(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const std::exception& error) {
        return *error.what() != '\0' ? error.what() : "an exception without a message";
    } catch (...) {
        return "an exception of an unknown type";
    }
}

SchedulerCore::SchedulerCore(Runtime& runtime, const ServingOptions& options,
                             std::function<void(ScheduledRequest&)> on_end)
    : runtime_(runtime),
      model_(runtime.loaded()),
      log_(options.log ? options.log : [](std::string_view) {}),
      interval_(options.cache.interval),
      on_end_(std::move(on_end)),
      cache_(open_cache(runtime, options.cache, log_)) {}

void SchedulerCore::add(std::shared_ptr<ScheduledRequest> request) {
    for (const auto& other : running_)
        if (other->rebuilds) other->ticket.cancel();
    waiting_.push_back(std::move(request));
}

int SchedulerCore::running() const {
    return int(std::ranges::count_if(running_, [](const auto& request) { return !request->rebuilds; }));
}

Statistics SchedulerCore::totals() const {
    Statistics totals = totals_;
    const kv::Usage memory = cache_->in_memory(), disk = cache_->on_disk();
    totals.cache.memory_entries = memory.entries;
    totals.cache.memory_bytes = memory.bytes;
    totals.cache.disk_entries = disk.entries;
    totals.cache.disk_bytes = disk.bytes;
    return totals;
}

// After a prefill chunk, the decoding requests get as much time as the chunk took.
bool SchedulerCore::advance(bool may_rebuild) {
    const bool ended = end_finished();
    if (may_rebuild && running_.empty() && waiting_.empty()) begin_rebuild();
    admit();
    if (running_.empty()) return ended;

    const Stopwatch clock;
    const bool others_decode = !decoding().empty();
    if (const auto request = others_decode && owed_to_decode_ > 0 ? nullptr : next_to_prefill()) {
        prefill(*request, others_decode);
        owed_to_decode_ = others_decode ? clock.seconds() : 0;
        totals_.prefill_seconds += request->rebuilds ? 0 : clock.seconds();
    } else {
        decode();
        owed_to_decode_ -= clock.seconds();
        totals_.decode_seconds += clock.seconds();
    }
    end_finished();
    return true;
}

bool SchedulerCore::end_finished() {
    Requests finished;
    const auto leaves = [&](const std::shared_ptr<ScheduledRequest>& request) {
        const bool over = request->state.stop || request->ticket.cancelled();
        if (over) finished.push_back(request);
        return over;
    };
    std::erase_if(running_, leaves);
    std::erase_if(waiting_, leaves);

    // Listeners are told before any snapshot is taken, so that they neither wait for it nor share in its failure.
    for (const auto& request : finished) end(*request);
    for (const auto& request : finished) {
        const bool completed = request->state.stop && !request->state.failure;
        if (!request->decoding() && !completed && request->outcome.prefilled > 0) snapshot(*request, Mark::Prompt);
        if (request->state.generated() > 1 && completed) snapshot(*request, Mark::Answer);
        if (request->rebuilds && completed) cache_->remove_from_disk(*request->rebuilds);
        request->sequence.reset();
    }
    return !finished.empty();
}

void SchedulerCore::end_all(const std::string& error) {
    for (const auto& request : running_) request->ticket.cancel();
    for (const auto& request : waiting_) request->ticket.cancel();
    if (error.empty()) end_finished();
    waiting_.insert(waiting_.begin(), running_.begin(), running_.end());
    running_.clear();
    for (const auto& request : std::exchange(waiting_, {})) {
        request->outcome.error = error;
        end(*request);
    }
}

void SchedulerCore::end(ScheduledRequest& request) {
    if (request.rebuilds) return;
    const RequestState& state = request.state;
    Outcome& outcome = request.outcome;
    const double now = request.clock.seconds();
    outcome.stop = state.stop.value_or(Stop::Cancelled);
    if (state.failure) outcome.error = message_of(state.failure);
    outcome.generated = state.generated();
    outcome.decode_steps = state.steps;
    outcome.draft = state.drafts;
    outcome.queue_seconds = request.started_at.value_or(now);
    outcome.prefill_seconds = request.first_token_at.value_or(now) - outcome.queue_seconds;
    outcome.decode_seconds = state.steps > 0 ? now - request.first_token_at.value_or(now) : 0;
    ++(!outcome.error.empty() ? totals_.failed : state.stop ? totals_.finished : totals_.cancelled);
    on_end_(request);
}

// Admission is first come, first served. A request starts when its tokens fit beside the pages that the running ones
// are about to take. Until then, a bounded number of smaller requests may overtake it.
void SchedulerCore::admit() {
    const auto places = size_t(std::min(runtime_.plan.sequences, max_step_rows));
    for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < places;) {
        ScheduledRequest& request = **next;
        int free = model_.pool().free_pages();
        for (const auto& other : running_) free -= other->pages_wanted();
        const bool fits = running_.empty() || pages_of(int(request.state.tokens.size())) + 1 <= free;
        if (!fits) {
            ++next;
            continue;
        }
        const auto is_due = [](const auto& earlier) { return earlier->times_passed >= max_times_passed; };
        if (std::any_of(waiting_.begin(), next, is_due)) return;
        std::for_each(waiting_.begin(), next, [](const auto& earlier) { ++earlier->times_passed; });

        request.sequence = model_.new_sequence();
        if (request.swapped_out)
            request.sequence->restore(std::span(request.state.tokens).first(request.swapped_length),
                                      *request.swapped_out);
        request.swapped_out.reset();
        if (!request.started_at) find_leader(request);
        running_.push_back(std::move(*next));
        next = waiting_.erase(next);
    }
}

void SchedulerCore::find_leader(ScheduledRequest& request) {
    if (!cache_->enabled() || !request.job.uses_cache || request.job.scores_prompt) return;
    if (runtime_.plan.prefill != PrefillMode::Exact) return;  // a cut in the leader's chunks would change its bits
    for (const auto& other : running_) {
        if (other->decoding() || !other->job.uses_cache) continue;
        const std::vector<Token>& prompt = request.job.prompt;
        const auto shared = int(std::ranges::mismatch(prompt, other->job.prompt).in1 - prompt.begin());
        if (shared < other->length() + min_saving || shared <= request.led_length ||
            shared < cache_->available(prompt) + min_saving)
            continue;
        request.leader = other;
        request.led_length = shared;
    }
    if (const auto leader = request.leader.lock()) leader->cuts.insert(request.led_length);
}

void SchedulerCore::begin_rebuild() {
    const std::optional<kv::Entry> stale = cache_->stale_entry(runtime_.plan.context);
    if (!stale) return;
    try {
        runtime_.check_prompt(stale->prefix->tokens);
    } catch (const InputError&) {
        return cache_->remove_from_disk(*stale);
    }
    const auto request = std::make_shared<ScheduledRequest>(
        runtime_, Job{.prompt = stale->prefix->tokens, .max_tokens = 0}, std::make_shared<SilentListener>());
    request->rebuilds = stale;
    waiting_.push_back(request);
}

// The pool holds at least one whole context, so the earliest request always makes progress.
void SchedulerCore::make_room(const std::function<int()>& pages) {
    while (running_.size() > 1 && pages() > model_.pool().free_pages()) preempt_latest();
}

void SchedulerCore::preempt_latest() {
    const std::shared_ptr<ScheduledRequest> request = running_.back();
    if (request->length() > 0) {
        if (!request->decoding()) snapshot(*request, Mark::Prompt);
        request->swapped_out = request->sequence->save();
        request->swapped_length = request->length();
        ++totals_.paused;
        log_(fmt::format("{}: pre-empted at token {}, because the context pool is full; --kv-pool makes it larger",
                         printable(request->job.name), request->length()));
    }
    request->sequence.reset();
    // It may return ahead of its leader. A request follows only earlier ones, so that no two wait for each other.
    request->leader.reset();
    request->led_length = 0;
    running_.pop_back();
    waiting_.push_front(request);
}

// The earliest prompt alternates with the one nearest its end, so a short request passes a long one and none starves.
std::shared_ptr<ScheduledRequest> SchedulerCore::next_to_prefill() {
    Requests ready;
    for (const auto& request : running_) {
        const auto leader = request->leader.lock();
        const bool led = leader && leader->sequence && leader->length() < request->led_length;
        if (!request->decoding() && !led) ready.push_back(request);
    }
    if (ready.empty()) return nullptr;
    // A request that has not started counts as the shortest, because its prompt may be cached.
    const auto left = [](const auto& request) {
        return request->started_at ? request->prompt_length() - request->length() : 0;
    };
    shortest_next_ = !shortest_next_;
    return shortest_next_ ? *std::ranges::min_element(ready, {}, left) : ready.front();
}

void SchedulerCore::start(ScheduledRequest& request) {
    const Job& job = request.job;
    request.started_at = request.clock.seconds();
    const bool looks_up = job.uses_cache && !job.scores_prompt && cache_->enabled();
    kv::Restored found;
    // The first token is sampled from the last position's logits, which no snapshot has.
    if (looks_up)
        found = cache_->restore(*request.sequence, job.prompt, request.prompt_length() - int(job.max_tokens > 0));
    request.outcome.cached = request.last_snapshot = found.length;
    if (job.uses_cache && cache_->enabled()) {
        if (job.shared_length >= found.length + min_saving) request.cuts.insert(job.shared_length);
        if (found.parting >= std::max(found.length, job.shared_length) + min_saving) request.cuts.insert(found.parting);
    }
    if (request.rebuilds) return;

    totals_.cached_tokens += found.length;
    if (looks_up) {
        const bool from_disk = found.source == kv::Source::Disk;
        ++(found.length == 0 ? totals_.cache.misses : from_disk ? totals_.cache.disk_hits : totals_.cache.memory_hits);
        log_(fmt::format("{}: {} of {} prompt tokens are cached{}{}{}", printable(job.name), found.length,
                         request.prompt_length(), from_disk ? " on disk" : "", found.miss.empty() ? "" : "; ",
                         found.miss));
    }
    try {
        request.listener->on_start(found.length);
    } catch (...) {
        request.state.fail();
    }
}

void SchedulerCore::prefill(ScheduledRequest& request, bool others_decode) {
    make_room([&] { return request.pages_wanted(); });
    if (!request.sequence) return;
    if (!request.started_at) start(request);
    if (request.state.stop) return;

    const Plan& plan = runtime_.plan;
    int rows = plan.chunk * plan.batches;
    // In an approximate mode the chunks decide the bits, so they must not depend on other requests.
    if ((others_decode || request.rebuilds) && plan.prefill == PrefillMode::Exact)
        rows = std::min(plan.chunk, std::max(plan.chunk / 4, min_shared_chunk));
    if (request.job.scores_prompt) rows = std::min(rows, scoring_chunk);
    const int begin = request.length();
    if (const auto cut = request.cuts.upper_bound(begin); cut != request.cuts.end())
        rows = std::min(rows, *cut - begin);
    rows = std::min(rows, request.prompt_length() - begin);

    if (rows > 0) runtime_.prefill(*request.sequence, std::span(request.job.prompt).subspan(begin, rows));
    request.outcome.prefilled += rows;
    totals_.prefilled_tokens += request.rebuilds ? 0 : rows;
    if (request.job.scores_prompt) score_prompt(request, begin);
    if (request.state.stop) return;
    if (request.length() < request.prompt_length())
        return request.cuts.contains(request.length()) ? snapshot(request, Mark::Shared)
                                                       : snapshot_at_interval(request);

    snapshot(request, request.rebuilds ? request.rebuilds->mark : Mark::Prompt);
    if (request.job.max_tokens == 0) {
        request.state.stop = Stop::MaxTokens;
        return;
    }
    request.state.begin(rows - 1);
    request.first_token_at = request.clock.seconds();
    totals_.generated_tokens += request.state.generated();
}

void SchedulerCore::score_prompt(ScheduledRequest& request, int chunk_begin) {
    const auto report = [&](int position, std::span<const float> logits) {
        try {
            if (request.state.stop) return;
            request.listener->on_prompt_token(
                score(logits, request.job.prompt[position + 1], request.job.alternatives.value_or(0)));
        } catch (...) {
            request.state.fail();
        }
    };
    runtime_.report_chunk_logits(chunk_begin, 0, std::min(request.length(), request.prompt_length() - 1), report);
}

SchedulerCore::Requests SchedulerCore::decoding() const {
    Requests requests;
    std::ranges::copy_if(running_, std::back_inserter(requests),
                         [](const auto& request) { return request->decoding(); });
    return requests;
}

void SchedulerCore::decode() {
    make_room([this] {
        int pages = 0;
        for (const auto& request : decoding()) pages += request->pages_wanted();
        return pages;
    });
    const Requests requests = decoding();
    if (requests.empty()) return;
    std::vector<BatchEntry> batch;
    for (const auto& request : requests) batch.push_back({&request->state, request->sequence.get()});
    const StepReport step = decode_step(runtime_, batch);
    ++totals_.decode_steps;
    totals_.generated_tokens += step.tokens;
    totals_.drafts_offered += step.offered;
    totals_.drafts_accepted += step.accepted;
    for (const auto& request : requests)
        if (!request->state.stop) snapshot_at_interval(*request);
}

void SchedulerCore::snapshot(ScheduledRequest& request, Mark mark) {
    if (!request.job.uses_cache || !request.sequence) return;
    cache_->save(*request.sequence, mark);
    request.last_snapshot = request.length();
}

void SchedulerCore::snapshot_at_interval(ScheduledRequest& request) {
    if (request.length() / interval_ > request.last_snapshot / interval_) snapshot(request, Mark::Interval);
}

}  // namespace tandem::engine
