// An answer while it is generated, and the step that advances several at once. Only this folder includes it.
#pragma once

#include <exception>

#include "engine/internals.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

// Refuses a value out of range.
ops::RowSampling for_device(const Sampling& sampling, int answer_begin);
// Of the last step, which must have drafted.
Draft draft_of(const models::Model& model);

// The job and the listener must outlive it.
class Answer {
public:
    // `drafter` takes the place of the engine's.
    Answer(Runtime& runtime, const Job& job, Listener& listener, Drafter drafter = {});

    // Takes the first token, which follows that row of the last prefill.
    void begin(int row);
    // Takes the token after one of the rows that were last drawn for: `drawn`, unless the job steers it elsewhere.
    void take(int row, Token drawn);
    // Ends it with the exception that is being handled.
    void fail();

    [[nodiscard]] int generated() const { return int(text.size() - job_.prompt.size()); }
    // The rows of a step that could still give a token.
    [[nodiscard]] int most_rows() const;
    [[nodiscard]] bool uses_model_drafter() const;

    const ops::RowSampling sampling;
    const Drafter drafter;    // if it drafts on the host
    std::vector<Token> text;  // the prompt and the answer
    Draft draft;              // of what follows the text
    std::optional<Stop> stop;
    std::exception_ptr failure;  // of the listener or the guide
    int steps = 0;
    DraftReport drafts;

private:
    [[nodiscard]] ScoredToken choose(int row, Token drawn);

    Runtime& runtime_;
    const Job& job_;
    Listener& listener_;
};

// The sequence holds all of the answer's text but its last token, before a step and after it.
struct Speaker {
    Answer* answer;
    models::Sequence* sequence;
};

struct StepReport {
    int tokens = 0;
    int offered = 0, accepted = 0;  // drafts
};

// One step for at most `max_step_rows` answers that have not stopped. Rows that are spare verify drafts. The pool must
// have the pages for each one's `most_rows()`.
StepReport step_together(Runtime& runtime, std::span<const Speaker> speakers);

}  // namespace tandem::engine
