#include "engine/scheduler_core.h"

#include <algorithm>

#include "base/format.h"
#include "engine/planner.h"
#include "engine/step.h"

namespace tandem::engine {
namespace {

using kv::Mark;
using ops::page_tokens;

// A request waits for another's prefill only if that saves it this many tokens.
constexpr int min_led_tokens = 64;
// Scoring a prompt runs the output head for every row, and a cancellation must wait for the whole chunk.
constexpr int scoring_chunk = 256;

StepBudget budget_of(const Runtime& runtime, const ServingOptions& options) {
    const Plan& plan = runtime.plan;
    const models::Capacity capacity = capacity_of(plan);
    const int mixed_rows = std::min(options.mixed_chunk.value_or(plan.mixed_chunk), plan.chunk * plan.batches);
    return {.places = plan.sequences,
            .step_rows = capacity.step_rows(),
            .mixed_rows = mixed_rows,
            .chunk_rows = plan.chunk * plan.batches,
            .snapshots = capacity.snapshots(),
            .mixes = !capacity.approximate(),
            // A smaller step seldom has room for a second prompt, so waiting for one would only delay the first.
            .gathers = plan.experts && mixed_rows >= plan.chunk};
}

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

SchedulerCore::SchedulerCore(Runtime& runtime, kv::PrefixCache& cache, const ServingOptions& options,
                             std::function<void(ScheduledRequest&)> on_end)
    : runtime_(runtime),
      model_(runtime.loaded()),
      cache_(cache),
      log_(options.log ? options.log : [](std::string_view) {}),
      interval_(options.cache.interval),
      budget_(budget_of(runtime, options)),
      on_end_(std::move(on_end)) {}

void SchedulerCore::add(std::shared_ptr<ScheduledRequest> request) {
    for (const auto& other : running_)
        if (other->rebuilds) other->ticket.cancel();
    request->snapshots.emplace(cache_, request->job, model_.pool().spec(), interval_);
    waiting_.push_back(std::move(request));
}

int SchedulerCore::running() const {
    return int(std::ranges::count_if(running_, [](const auto& request) { return !request->rebuilds; }));
}

Statistics SchedulerCore::totals() const {
    Statistics totals = totals_;
    const kv::Usage memory = cache_.in_memory(), disk = cache_.on_disk();
    totals.cache.memory_entries = memory.entries;
    totals.cache.memory_bytes = memory.bytes;
    totals.cache.disk_entries = disk.entries;
    totals.cache.disk_bytes = disk.bytes;
    return totals;
}

bool SchedulerCore::advance(bool may_rebuild) {
    const bool ended = end_finished();
    if (may_rebuild && running_.empty() && waiting_.empty()) begin_rebuild();
    if (running_.empty() && waiting_.empty()) return ended;
    step(decide());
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
        if (!request->state.failure) request->snapshots->keep_tail_of_answer();
        if (!request->sequence) continue;
        if (request->outcome.prefilled > 0 && request->length() < request->prompt_length())
            request->snapshots->save(*request->sequence, Mark::Prompt);
        if (request->state.generated() > 1 && completed) request->snapshots->save(*request->sequence, Mark::Answer);
        if (request->rebuilds && completed) cache_.remove_from_disk(*request->rebuilds);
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

void SchedulerCore::begin_rebuild() {
    const std::optional<kv::Entry> stale = cache_.stale_entry(runtime_.plan.context);
    if (!stale) return;
    try {
        runtime_.check_prompt(stale->prefix->tokens);
    } catch (const InputError&) {
        return cache_.remove_from_disk(*stale);
    }
    const auto request = std::make_shared<ScheduledRequest>(
        runtime_, Job{.prompt = stale->prefix->tokens, .max_tokens = 0}, std::make_shared<SilentListener>());
    request->rebuilds = stale;
    add(request);
}

// Restoring a prefix takes pages and leaves fewer rows to compute, so the policy is asked again after that too.
Rows SchedulerCore::decide() {
    while (true) {
        Decision decision = schedule(view(), budget_);
        if (std::holds_alternative<Preempt>(decision)) {
            preempt_latest();
        } else if (start_ready()) {
            continue;
        } else if (const Admit* next = std::get_if<Admit>(&decision)) {
            admit(next->index);
        } else {
            return std::get<Rows>(std::move(decision));
        }
    }
}

QueueView SchedulerCore::view() const {
    QueueView view{
        .free_pages = model_.pool().free_pages(), .after_prompt = after_prompt_, .earliest_next = earliest_next_};
    for (const auto& request : running_) {
        const int length = request->length(), rows = prompt_rows_of(*request);
        std::vector<int> snapshots = request->snapshots->inside(length, length + rows);
        for (int& at : snapshots) at -= length;
        const int ahead = request->answers() ? request->state.max_rows() : request->prompt_length() - length;
        view.running.push_back({request->sequence->pages_for(ahead), request->answers(), rows, std::move(snapshots),
                                request->outcome.prefilled > 0, request->delay});
    }
    for (const auto& request : waiting_) {
        const int with_a_spare_page = std::min(int(request->state.tokens.size()) + page_tokens, runtime_.plan.context);
        view.waiting.push_back({divide_up(with_a_spare_page, page_tokens), request->times_passed});
    }
    return view;
}

int SchedulerCore::prompt_rows_of(const ScheduledRequest& request) const {
    if (!request.started_at || request.state.stop || request.answers()) return 0;
    int end = request.prompt_length();
    for (const int cut : request.prefill.cuts)
        if (cut > request.length()) end = std::min(end, cut);
    int rows = end - request.length();
    if (request.job.scores_prompt) rows = std::min(rows, scoring_chunk);
    // A real request must wait for this chunk. In an approximate mode the chunks decide the bits, so they stay whole.
    return request.rebuilds && budget_.mixes ? std::min(rows, budget_.mixed_rows) : rows;
}

void SchedulerCore::admit(size_t index) {
    const auto next = waiting_.begin() + ptrdiff_t(index);
    std::for_each(waiting_.begin(), next, [](const auto& earlier) { ++earlier->times_passed; });
    ScheduledRequest& request = **next;
    if (!request.sequence) request.sequence = model_.new_sequence();
    if (const std::optional<kv::SavedState> state = std::exchange(request.swapped_out, std::nullopt))
        request.sequence->restore(std::span(request.state.tokens).first(state->length), *state);
    request.state.sampling.biases = runtime_.runner->store_biases(*request.sequence, request.job.biases);
    if (!request.started_at) find_leader(request);
    running_.push_back(std::move(*next));
    waiting_.erase(next);
}

void SchedulerCore::find_leader(ScheduledRequest& request) {
    // In an approximate mode, a prompt's bits depend on where it resumes, and must not depend on what else runs.
    if (!cache_.enabled() || !request.job.uses_cache || request.job.scores_prompt || !budget_.mixes) return;
    const std::vector<Token>& prompt = request.job.prompt;
    std::optional<int> cached;
    for (const auto& other : running_) {
        if (other->answers() || !other->job.uses_cache) continue;
        const auto shared = int(std::ranges::mismatch(prompt, other->job.prompt).in1 - prompt.begin());
        if (shared < other->length() + min_led_tokens || shared <= request.led_length) continue;
        if (!other->sequence->can_be_whole_at(shared)) continue;
        if (!cached) cached = cache_.available(prompt);
        if (shared < *cached + min_led_tokens) continue;
        request.leader = other;
        request.led_length = shared;
    }
    if (const auto leader = request.leader.lock()) leader->snapshots->share_at(request.led_length);
}

void SchedulerCore::preempt_latest() {
    const std::shared_ptr<ScheduledRequest> request = running_.back();
    if (kv::Sequence& sequence = *request->sequence; sequence.length() > 0) {
        if (!request->answers()) request->snapshots->save(sequence, Mark::Prompt);
        request->swapped_out = sequence.save(sequence.end());
        ++totals_.paused;
        log_(fmt::format("{}: pre-empted at token {}, because the context pool is full; --kv-pool makes it larger",
                         printable(request->job.name), sequence.length()));
    }
    request->sequence.reset();
    // It may return ahead of its leader. A request follows only earlier ones, so that no two wait for each other.
    request->leader.reset();
    request->led_length = 0;
    running_.pop_back();
    waiting_.push_front(request);
}

// Starts the requests that wait neither for a leader nor for the disk, and returns whether there were any.
bool SchedulerCore::start_ready() {
    bool started = false;
    for (const auto& request : running_) {
        const auto leader = request->leader.lock();
        const bool led = leader && leader->sequence && leader->length() < request->led_length;
        if (request->started_at || led || !request->snapshots->poll()) continue;
        start(*request);
        started = true;
    }
    return started;
}

void SchedulerCore::start(ScheduledRequest& request) {
    request.started_at = request.clock.seconds();
    const std::optional<kv::Restored> found = request.snapshots->restore(*request.sequence);
    request.snapshots->drop_unreachable(*request.sequence);
    const int cached = request.outcome.cached = request.length();
    if (!request.rebuilds) {
        totals_.cached_tokens += cached;
        if (found) {
            const bool from_disk = found->source == kv::Source::Disk;
            ++(cached == 0 ? totals_.cache.misses : from_disk ? totals_.cache.disk_hits : totals_.cache.memory_hits);
            log_(fmt::format("{}: {} of {} prompt tokens are cached{}{}{}", printable(request.job.name), cached,
                             request.prompt_length(), from_disk ? " on disk" : "", found->miss.empty() ? "" : "; ",
                             found->miss));
        }
    }
    request.state.guarded([&] { request.listener->on_start(cached); });
    // A job that only prefills may find all of its prompt.
    if (request.state.stop || cached < request.prompt_length()) return;
    request.snapshots->save(*request.sequence, request.rebuilds ? request.rebuilds->mark : Mark::Prompt);
    request.state.stop = Stop::MaxTokens;
}

void SchedulerCore::delay_ready_prompts(int decode_rows) {
    for (const auto& request : running_) {
        if (prompt_rows_of(*request) == 0) continue;
        ++request->delay.steps;
        request->delay.rows += decode_rows;
    }
}

void SchedulerCore::step(const Rows& rows) {
    std::vector<BatchEntry> batch;
    int prompt_rows = 0;
    for (size_t i = 0; i < running_.size(); ++i) {
        if (rows.of[i] == 0) continue;
        batch.push_back({running_[i].get(), running_[i]->answers() ? 0 : rows.of[i]});
        prompt_rows += batch.back().prompt_rows;
    }
    if (batch.empty()) return running_.front()->snapshots->wait_briefly();

    const Stopwatch clock;
    const bool answers = std::ranges::count(batch, 0, &BatchEntry::prompt_rows) > 0;
    const StepReport report = run_step(runtime_, batch);
    after_prompt_ = prompt_rows > 0;
    if (after_prompt_) {
        earliest_next_ = !earliest_next_;
    } else {
        delay_ready_prompts(int(batch.size()) + report.offered);
    }
    if (batch.front().request->rebuilds) return;
    (after_prompt_ ? totals_.prefill_seconds : totals_.decode_seconds) += clock.seconds();
    totals_.prefilled_tokens += prompt_rows;
    totals_.decode_steps += uint64_t(answers);
    totals_.generated_tokens += report.tokens;
    totals_.drafts_offered += report.offered;
    totals_.drafts_accepted += report.accepted;
}

}  // namespace tandem::engine
