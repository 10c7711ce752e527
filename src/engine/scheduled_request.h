// A request from its submission to its end, with the scheduler's bookkeeping.
#pragma once

#include <set>

#include "base/error.h"
#include "engine/request_state.h"
#include "engine/stopwatch.h"
#include "kv/catalogue.h"
#include "tandem/engine/scheduler.h"

namespace tandem::engine {

struct ScheduledRequest {
    ScheduledRequest(Runtime& runtime, Job given, std::shared_ptr<Listener> to)
        : job(std::move(given)), listener(std::move(to)), state(runtime, job, *listener) {}

    [[nodiscard]] int prompt_length() const { return int(job.prompt.size()); }
    [[nodiscard]] int length() const { return sequence ? sequence->length() : 0; }
    [[nodiscard]] bool decoding() const { return state.generated() > 0; }
    // The new pages that its next step needs, or the rest of its prompt.
    [[nodiscard]] int pages_wanted() const {
        return sequence ? sequence->pages_for(decoding() ? state.max_rows() : prompt_length() - length()) : 0;
    }

    const Job job;
    const std::shared_ptr<Listener> listener;
    const Ticket ticket;
    RequestState state;
    Outcome outcome;

    const Stopwatch clock;  // started when the request arrived
    std::optional<double> started_at, first_token_at;

    std::unique_ptr<kv::Sequence> sequence;     // null unless the request is running
    std::optional<kv::SavedState> swapped_out;  // its KV cache on the host, while it is pre-empted
    int swapped_length = 0;
    int times_passed = 0;  // how often a smaller request has overtaken it in the queue

    std::set<int> cuts;  // lengths that deserve a snapshot, because other prompts diverge there
    int last_snapshot = 0;
    // An earlier request that is prefilling the same prefix. This one waits for it, and then hits the cache.
    std::weak_ptr<ScheduledRequest> leader;
    int led_length = 0;

    // Set for the background job that recomputes a stale cache entry. Any real request cancels that job.
    std::optional<kv::Entry> rebuilds;
};

}  // namespace tandem::engine
