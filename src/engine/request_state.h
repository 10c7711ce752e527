// The tokens that one request has generated, and the rules that choose the next and end it. Sessions and the scheduler
// both use it.
#pragma once

#include <exception>

#include "engine/internals.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

// Refuses a value out of range. The penalties count tokens from `output_begin`.
ops::RowSampling row_sampling(const Sampling& sampling, int output_begin);
// Gives the draft that the model's drafter made in the last step.
Draft draft_of(const models::Model& model);

// The job and the listener must outlive this object.
class RequestState {
public:
    // A `drafter` that is given replaces the engine's.
    RequestState(Runtime& runtime, const Job& job, Listener& listener, Drafter drafter = {});

    // Samples the first token from that row of the last prefill.
    void begin(int row);
    // Appends the token that follows a row of the last step: `sampled`, unless a logit bias or a guide overrules it.
    void append(int row, Token sampled);
    // Ends the request with the exception that is being handled.
    void fail();

    [[nodiscard]] int generated() const { return int(tokens.size() - job_.prompt.size()); }
    // The most rows worth giving this request in a step, before it reaches a limit.
    [[nodiscard]] int max_rows() const;
    [[nodiscard]] bool uses_model_drafter() const;

    const ops::RowSampling sampling;
    const Drafter drafter;      // empty unless the drafts are made on the host
    std::vector<Token> tokens;  // the prompt and the output
    Draft draft;                // the guess at what follows `tokens`
    std::optional<Stop> stop;
    std::exception_ptr failure;  // thrown by the listener or the guide
    int steps = 0;
    DraftReport drafts;

private:
    [[nodiscard]] ScoredToken choose(int row, Token sampled);

    Runtime& runtime_;
    const Job& job_;
    Listener& listener_;
};

}  // namespace tandem::engine
