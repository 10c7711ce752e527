// A job on its way through a scheduler. Only this folder includes it.
#pragma once

#include <set>

#include "base/error.h"
#include "engine/answer.h"
#include "engine/stopwatch.h"
#include "kv/catalogue.h"
#include "tandem/engine/scheduler.h"

namespace tandem::engine {

struct Task {
    Task(Runtime& runtime, Job given, std::shared_ptr<Listener> to)
        : job(std::move(given)), listener(std::move(to)), answer(runtime, job, *listener) {}

    [[nodiscard]] int prompt_length() const { return int(job.prompt.size()); }
    [[nodiscard]] int length() const { return sequence ? sequence->length() : 0; }
    [[nodiscard]] bool decoding() const { return answer.generated() > 0; }
    // For its next step, or for the rest of its prompt.
    [[nodiscard]] int pages_wanted() const {
        return sequence ? sequence->pages_for(decoding() ? answer.most_rows() : prompt_length() - length()) : 0;
    }

    const Job job;
    const std::shared_ptr<Listener> listener;
    const Ticket ticket;
    Answer answer;
    Outcome outcome;

    const Stopwatch clock;  // from its arrival
    std::optional<double> started_at, first_token_at;

    std::unique_ptr<models::Sequence> sequence;  // while it runs
    std::optional<models::SavedState> paused;
    int paused_length = 0;
    int times_passed = 0;  // in the queue, by smaller tasks

    std::set<int> cuts;  // lengths at which other conversations part from this one
    int last_snapshot = 0;
    // An earlier task that is prefilling the same start, so that this one can take it from the cache.
    std::weak_ptr<Task> leader;
    int led_length = 0;

    std::optional<kv::Entry> rebuilds;  // for the cache's own work, which gives way to every request
};

}  // namespace tandem::engine
