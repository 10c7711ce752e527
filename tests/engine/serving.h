// Runs jobs on a scheduler one step at a time, and records what their listeners receive.
#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/harness.h"
#include "tandem/engine/scheduler.h"

namespace tandem::test {

struct Recorder : engine::Listener {
    bool on_token(const engine::ScoredToken& scored) override;
    void on_prompt_token(const engine::ScoredToken& scored) override {
        prompt_scores.push_back(scored.log_probability);
    }
    void on_end(const engine::Outcome& ended) override;

    Tokens tokens;
    std::vector<float> scores, prompt_scores;  // a token's log-probability, and then those of its alternatives
    std::optional<engine::Outcome> outcome;
    engine::Ticket ticket;
};

testing::AssertionResult same_output(const Recorder& got, const Recorder& want);

// The job samples at temperature 1, with log-probabilities.
engine::Job job_for(Tokens prompt, int max_tokens = 6);
Tokens joined(Tokens first, std::span<const engine::Token> second);
Tokens first_of(const Tokens& tokens, size_t count);

class Served {
public:
    explicit Served(engine::Engine& engine, engine::ServingOptions options = {});

    std::shared_ptr<Recorder> submit(engine::Job job);
    void finish();
    // Submits and finishes.
    Recorder ask(engine::Job job);
    Recorder ask_uncached(engine::Job job);
    // Gives the lines logged since the last call.
    std::string take_log();
    // Waits until another thread has logged the text, and fails the test if that takes a minute.
    void wait_for_log(std::string_view text);

    engine::Scheduler* operator->() { return &*scheduler_; }

private:
    std::mutex mutex_;
    std::condition_variable logged_;
    std::string log_;
    std::optional<engine::Scheduler> scheduler_;
};

}  // namespace tandem::test
