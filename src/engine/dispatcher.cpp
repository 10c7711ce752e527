#include "engine/dispatcher.h"

#include <algorithm>

#include "base/format.h"
#include "engine/open_cache.h"

namespace tandem::engine {
namespace {

using kv::Mark;
using ops::page_tokens;

// A snapshot inside a prompt costs a chunk of its own, so it must save at least this many tokens.
constexpr int least_saving = 64;
constexpr int least_shared_chunk = 64;
constexpr int most_times_passed = 32;
// The head takes only a few rows at a time, and a cancellation waits for it.
constexpr int scoring_chunk = 256;

int pages_of(int tokens) { return divide_up(tokens, page_tokens); }

class Unheard : public Listener {
    bool on_token(const ScoredToken& /*scored*/) override { return false; }
    void on_end(const Outcome& /*outcome*/) override {}
};

std::string message_of(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const std::exception& error) {
        return error.what();
    }
}

}  // namespace

Dispatcher::Dispatcher(Runtime& runtime, const ServingOptions& options, std::function<void(Task&)> on_end)
    : runtime_(runtime),
      model_(runtime.loaded()),
      log_(options.log ? options.log : [](std::string_view) {}),
      interval_(options.cache.interval),
      on_end_(std::move(on_end)),
      cache_(open_cache(runtime, options.cache, log_)) {}

void Dispatcher::add(std::shared_ptr<Task> task) {
    for (const auto& other : running_)
        if (other->rebuilds) other->ticket.cancel();
    waiting_.push_back(std::move(task));
}

int Dispatcher::running() const {
    return int(std::ranges::count_if(running_, [](const auto& task) { return !task->rebuilds; }));
}

Statistics Dispatcher::totals() const {
    Statistics totals = totals_;
    const kv::Usage memory = cache_->in_memory(), disk = cache_->on_disk();
    totals.cache.memory_entries = memory.entries;
    totals.cache.memory_bytes = memory.bytes;
    totals.cache.disk_entries = disk.entries;
    totals.cache.disk_bytes = disk.bytes;
    return totals;
}

// After a chunk, the answers under way get as much time as it took.
bool Dispatcher::advance(bool may_rebuild) {
    const bool ended = end_finished();
    if (may_rebuild && running_.empty() && waiting_.empty()) begin_rebuild();
    admit();
    if (running_.empty()) return ended;

    const Stopwatch clock;
    const bool others_decode = !decoding().empty();
    if (const auto task = others_decode && owed_to_decode_ > 0 ? nullptr : next_to_prefill()) {
        prefill(*task, others_decode);
        owed_to_decode_ = others_decode ? clock.seconds() : 0;
        totals_.prefill_seconds += task->rebuilds ? 0 : clock.seconds();
    } else {
        decode();
        owed_to_decode_ -= clock.seconds();
        totals_.decode_seconds += clock.seconds();
    }
    end_finished();
    return true;
}

bool Dispatcher::end_finished() {
    Tasks finished;
    const auto leaves = [&](const std::shared_ptr<Task>& task) {
        const bool over = task->answer.stop || task->ticket.cancelled();
        if (over) finished.push_back(task);
        return over;
    };
    std::erase_if(running_, leaves);
    std::erase_if(waiting_, leaves);

    // All are told before any is saved, which keeps them from waiting and from a failure of the device.
    for (const auto& task : finished) end(*task);
    for (const auto& task : finished) {
        const bool whole = task->answer.stop && !task->answer.failure;
        if (!task->decoding() && !whole && task->outcome.prefilled > 0) snapshot(*task, Mark::Prompt);
        if (task->answer.generated() > 1 && whole) snapshot(*task, Mark::Answer);
        if (task->rebuilds && whole) cache_->remove_from_disk(*task->rebuilds);
        task->sequence.reset();
    }
    return !finished.empty();
}

void Dispatcher::end_all(const std::string& error) {
    for (const auto& task : running_) task->ticket.cancel();
    for (const auto& task : waiting_) task->ticket.cancel();
    if (error.empty()) end_finished();
    waiting_.insert(waiting_.begin(), running_.begin(), running_.end());
    running_.clear();
    for (const auto& task : std::exchange(waiting_, {})) {
        task->outcome.error = error;
        end(*task);
    }
}

void Dispatcher::end(Task& task) {
    if (task.rebuilds) return;
    const Answer& answer = task.answer;
    Outcome& outcome = task.outcome;
    const double now = task.clock.seconds();
    outcome.stop = answer.stop.value_or(Stop::Cancelled);
    if (answer.failure) outcome.error = message_of(answer.failure);
    outcome.generated = answer.generated();
    outcome.decode_steps = answer.steps;
    outcome.draft = answer.drafts;
    outcome.queue_seconds = task.started_at.value_or(now);
    outcome.prefill_seconds = task.first_token_at.value_or(now) - outcome.queue_seconds;
    outcome.decode_seconds = answer.steps > 0 ? now - task.first_token_at.value_or(now) : 0;
    ++(!outcome.error.empty() ? totals_.failed : answer.stop ? totals_.finished : totals_.cancelled);
    on_end_(task);
}

// In order of arrival. A task starts when its text fits beside what the others are about to take. While it does not,
// some smaller ones may pass it.
void Dispatcher::admit() {
    const auto places = size_t(std::min(runtime_.plan.sequences, max_step_rows));
    for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < places;) {
        Task& task = **next;
        int free = model_.pool().free_pages();
        for (const auto& other : running_) free -= other->pages_wanted();
        const bool fits = running_.empty() || pages_of(int(task.answer.text.size())) + 1 <= free;
        if (!fits) {
            ++next;
            continue;
        }
        const auto is_due = [](const auto& earlier) { return earlier->times_passed >= most_times_passed; };
        if (std::any_of(waiting_.begin(), next, is_due)) return;
        std::for_each(waiting_.begin(), next, [](const auto& earlier) { ++earlier->times_passed; });

        task.sequence = model_.new_sequence();
        if (task.paused) task.sequence->restore(std::span(task.answer.text).first(task.paused_length), *task.paused);
        task.paused.reset();
        if (!task.started_at) find_leader(task);
        running_.push_back(std::move(*next));
        next = waiting_.erase(next);
    }
}

void Dispatcher::find_leader(Task& task) {
    if (!cache_->enabled() || !task.job.uses_cache || task.job.scores_prompt) return;
    if (runtime_.plan.prefill != PrefillMode::Exact) return;  // a cut in the leader's chunks would change its bits
    for (const auto& other : running_) {
        if (other->decoding() || !other->job.uses_cache) continue;
        const std::vector<Token>& prompt = task.job.prompt;
        const auto shared = int(std::ranges::mismatch(prompt, other->job.prompt).in1 - prompt.begin());
        if (shared < other->length() + least_saving || shared <= task.led_length ||
            shared < cache_->available(prompt) + least_saving)
            continue;
        task.leader = other;
        task.led_length = shared;
    }
    if (const auto leader = task.leader.lock()) leader->cuts.insert(task.led_length);
}

void Dispatcher::begin_rebuild() {
    const std::optional<kv::Entry> stale = cache_->stale_entry(runtime_.plan.context);
    if (!stale) return;
    try {
        runtime_.check_prompt(stale->prefix->tokens);
    } catch (const InputError&) {
        return cache_->remove_from_disk(*stale);
    }
    const auto task = std::make_shared<Task>(runtime_, Job{.prompt = stale->prefix->tokens, .max_tokens = 0},
                                             std::make_shared<Unheard>());
    task->rebuilds = stale;
    waiting_.push_back(task);
}

// The pool holds at least one whole context, so the earliest task always goes on.
void Dispatcher::make_room(const std::function<int()>& pages) {
    while (running_.size() > 1 && pages() > model_.pool().free_pages()) pause_latest();
}

void Dispatcher::pause_latest() {
    const std::shared_ptr<Task> task = running_.back();
    if (task->length() > 0) {
        if (!task->decoding()) snapshot(*task, Mark::Prompt);
        task->paused = task->sequence->save();
        task->paused_length = task->length();
        ++totals_.paused;
        log_(fmt::format("{}: paused at token {}, because the context pool is full; --kv-pool makes it larger",
                         printable(task->job.name), task->length()));
    }
    task->sequence.reset();
    running_.pop_back();
    waiting_.push_front(task);
}

// The earliest and the one nearest its end take turns, so a short request passes a long one and none starves.
std::shared_ptr<Task> Dispatcher::next_to_prefill() {
    Tasks ready;
    for (const auto& task : running_) {
        const auto leader = task->leader.lock();
        const bool led = leader && leader->sequence && leader->length() < task->led_length;
        if (!task->decoding() && !led) ready.push_back(task);
    }
    if (ready.empty()) return nullptr;
    // One that has not started may prove to be cached.
    const auto left = [](const auto& task) { return task->started_at ? task->prompt_length() - task->length() : 0; };
    shortest_next_ = !shortest_next_;
    return shortest_next_ ? *std::ranges::min_element(ready, {}, left) : ready.front();
}

void Dispatcher::start(Task& task) {
    const Job& job = task.job;
    task.started_at = task.clock.seconds();
    const bool looks_up = job.uses_cache && !job.scores_prompt && cache_->enabled();
    kv::Restored found;
    // The first token is drawn from the last position's logits, which no snapshot has.
    if (looks_up) found = cache_->restore(*task.sequence, job.prompt, task.prompt_length() - int(job.max_tokens > 0));
    task.outcome.cached = task.last_snapshot = found.length;
    if (job.uses_cache && cache_->enabled()) {
        if (job.shared_length >= found.length + least_saving) task.cuts.insert(job.shared_length);
        if (found.parting >= std::max(found.length, job.shared_length) + least_saving) task.cuts.insert(found.parting);
    }
    if (task.rebuilds) return;

    totals_.cached_tokens += found.length;
    if (looks_up) {
        const bool from_disk = found.source == kv::Source::Disk;
        ++(found.length == 0 ? totals_.cache.misses : from_disk ? totals_.cache.disk_hits : totals_.cache.memory_hits);
        log_(fmt::format("{}: {} of {} prompt tokens are cached{}{}{}", printable(job.name), found.length,
                         task.prompt_length(), from_disk ? " on disk" : "", found.miss.empty() ? "" : "; ",
                         found.miss));
    }
    try {
        task.listener->on_start(found.length);
    } catch (...) {
        task.answer.fail();
    }
}

void Dispatcher::prefill(Task& task, bool others_decode) {
    make_room([&] { return task.pages_wanted(); });
    if (!task.sequence) return;
    if (!task.started_at) start(task);
    if (task.answer.stop) return;

    const Plan& plan = runtime_.plan;
    int rows = plan.chunk * plan.batches;
    // In an approximate mode the chunks decide the bits, so they must not depend on other requests.
    if ((others_decode || task.rebuilds) && plan.prefill == PrefillMode::Exact)
        rows = std::min(plan.chunk, std::max(plan.chunk / 4, least_shared_chunk));
    if (task.job.scores_prompt) rows = std::min(rows, scoring_chunk);
    const int begin = task.length();
    if (const auto cut = task.cuts.upper_bound(begin); cut != task.cuts.end()) rows = std::min(rows, *cut - begin);
    rows = std::min(rows, task.prompt_length() - begin);

    if (rows > 0) runtime_.prefill(*task.sequence, std::span(task.job.prompt).subspan(begin, rows));
    task.outcome.prefilled += rows;
    totals_.prefilled_tokens += task.rebuilds ? 0 : rows;
    if (task.job.scores_prompt) score_prompt(task, begin);
    if (task.answer.stop) return;
    if (task.length() < task.prompt_length())
        return task.cuts.contains(task.length()) ? snapshot(task, Mark::Shared) : snapshot_at_interval(task);

    snapshot(task, task.rebuilds ? task.rebuilds->mark : Mark::Prompt);
    if (task.job.max_tokens == 0) {
        task.answer.stop = Stop::MaxTokens;
        return;
    }
    task.answer.begin(rows - 1);
    task.first_token_at = task.clock.seconds();
    totals_.generated_tokens += task.answer.generated();
}

void Dispatcher::score_prompt(Task& task, int chunk_begin) {
    const auto report = [&](int position, std::span<const float> logits) {
        try {
            if (task.answer.stop) return;
            task.listener->on_prompt_token(
                score(logits, task.job.prompt[position + 1], task.job.alternatives.value_or(0)));
        } catch (...) {
            task.answer.fail();
        }
    };
    runtime_.report_chunk_logits(chunk_begin, 0, std::min(task.length(), task.prompt_length() - 1), report);
}

Dispatcher::Tasks Dispatcher::decoding() const {
    Tasks tasks;
    std::ranges::copy_if(running_, std::back_inserter(tasks), [](const auto& task) { return task->decoding(); });
    return tasks;
}

void Dispatcher::decode() {
    make_room([this] {
        int pages = 0;
        for (const auto& task : decoding()) pages += task->pages_wanted();
        return pages;
    });
    const Tasks tasks = decoding();
    if (tasks.empty()) return;
    std::vector<Speaker> speakers;
    for (const auto& task : tasks) speakers.push_back({&task->answer, task->sequence.get()});
    const StepReport step = step_together(runtime_, speakers);
    ++totals_.decode_steps;
    totals_.generated_tokens += step.tokens;
    totals_.drafts_offered += step.offered;
    totals_.drafts_accepted += step.accepted;
    for (const auto& task : tasks)
        if (!task->answer.stop) snapshot_at_interval(*task);
}

void Dispatcher::snapshot(Task& task, Mark mark) {
    if (!task.job.uses_cache || !task.sequence) return;
    cache_->save(*task.sequence, mark);
    task.last_snapshot = task.length();
}

void Dispatcher::snapshot_at_interval(Task& task) {
    if (task.length() / interval_ > task.last_snapshot / interval_) snapshot(task, Mark::Interval);
}

}  // namespace tandem::engine
