// A request from its submission to its end, with the scheduler's bookkeeping.
#pragma once

#include "engine/policy.h"
#include "engine/request_state.h"
#include "engine/snapshots.h"
#include "engine/stopwatch.h"
#include "tandem/engine/scheduler.h"

namespace tandem::engine {

struct ScheduledRequest {
    ScheduledRequest(Runtime& runtime, Job given, std::shared_ptr<Listener> to, Drafter drafter = {})
        : job(std::move(given)), listener(std::move(to)), state(runtime, job, *listener, std::move(drafter)) {}

    [[nodiscard]] int prompt_length() const { return int(job.prompt.size()); }
    [[nodiscard]] int length() const { return sequence ? sequence->length() : 0; }
    [[nodiscard]] bool answers() const { return state.generated() > 0; }

    const Job job;
    const std::shared_ptr<Listener> listener;
    const Ticket ticket;
    RequestState state;
    Outcome outcome;

    const Stopwatch clock;  // started when the request arrived
    std::optional<double> started_at, first_token_at;

    // It is null unless the request is running. A session's request comes with the session's own.
    std::shared_ptr<kv::Sequence> sequence;
    PrefillRequest prefill{};                   // a session's cuts and callbacks
    std::optional<kv::SavedState> swapped_out;  // its KV cache on the host, while it is pre-empted
    int times_passed = 0;                       // how often a smaller request has overtaken it in the queue
    Delay delay{};

    std::optional<RequestSnapshots> snapshots;  // once the engine's thread has the request
    // An earlier request that is prefilling the same prefix. This one waits for it, and then hits the cache.
    std::weak_ptr<ScheduledRequest> leader;
    int led_length = 0;

    // Set for the background job that recomputes a stale cache entry. Any real request cancels that job.
    std::optional<kv::Entry> rebuilds;
};

}  // namespace tandem::engine
