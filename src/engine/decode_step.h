// One decode step for a batch of requests: it verifies their drafts, keeps those that match the sampled tokens, and
// drafts again.
#pragma once

#include "engine/request_state.h"

namespace tandem::engine {

// Before and after a step, the sequence holds all of the request's tokens except the last.
struct BatchEntry {
    RequestState* request;
    kv::Sequence* sequence;
};

struct StepReport {
    int tokens = 0;
    int offered = 0, accepted = 0;  // draft tokens
};

// Takes at most `max_step_rows` requests that have not stopped, and uses the spare rows to verify drafts. The pool must
// have pages for each request's `max_rows()`.
StepReport decode_step(Runtime& runtime, std::span<const BatchEntry> batch);

}  // namespace tandem::engine
