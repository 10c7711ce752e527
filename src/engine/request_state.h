// The tokens that one request has generated, and the rules that choose the next and end it.
#pragma once

#include <exception>

#include "engine/internals.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

// Refuses a value out of range. The penalties count tokens from `output_begin`.
ops::RowSampling row_sampling(const Sampling& sampling, int output_begin);

// The job and the listener must outlive this object.
class RequestState {
public:
    // A `drafter` that is given replaces the engine's.
    RequestState(Runtime& runtime, const Job& job, Listener& listener, Drafter drafter = {});

    // Appends the token that the last step sampled after one of its rows, unless a guide overrules it.
    void append(const RunResult& result, int row);
    // Renews `draft`, if the drafts are made on the host.
    void draft_on_host();
    // Runs code that came with the job, unless the request has stopped. An exception from it ends only this request.
    template <class Work>
    void guarded(const Work& work) {
        try {
            if (!stop) work();
        } catch (...) {
            failure = std::current_exception();
            stop = Stop::Cancelled;
        }
    }

    [[nodiscard]] int generated() const { return int(tokens.size() - job_.prompt.size()); }
    // The most rows worth giving this request in a step, before it reaches a limit.
    [[nodiscard]] int max_rows() const;
    [[nodiscard]] bool uses_model_drafter() const;

    ops::RowSampling sampling;
    std::vector<Token> tokens;  // the prompt and the output
    Draft draft;                // the guess at what follows `tokens`
    std::optional<Stop> stop;
    std::exception_ptr failure;  // thrown by code that came with the job
    int steps = 0;
    DraftReport drafts;

private:
    [[nodiscard]] ScoredToken choose(const RunResult& result, int row);
    [[nodiscard]] std::vector<uint32_t> mask_for(int sample) const;

    Runtime& runtime_;
    const Job& job_;
    Listener& listener_;
    Drafter drafter_;  // empty unless the drafts are made on the host
};

}  // namespace tandem::engine
