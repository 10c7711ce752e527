// One step for a batch of requests: it gives the spare rows to drafts, runs everything in one pass, and hands each
// request its tokens and snapshots.
#pragma once

#include "engine/scheduled_request.h"

namespace tandem::engine {

// Before and after a step, an answering request's sequence holds all of its tokens except the last.
struct BatchEntry {
    ScheduledRequest* request;
    int prompt_rows;  // 0 for a request that answers
};

struct StepReport {
    int tokens = 0;
    int offered = 0, accepted = 0;  // draft tokens
};

// The requests must not have stopped, and the pool must have pages for each answer's `max_rows()`.
StepReport run_step(Runtime& runtime, std::span<const BatchEntry> batch);

}  // namespace tandem::engine
