#include "engine/serving.h"

#include <cstring>

namespace tandem::test {

bool Recorder::on_token(const engine::ScoredToken& scored) {
    tokens.push_back(scored.token);
    scores.push_back(scored.log_probability);
    for (const engine::Likelihood& other : scored.alternatives) scores.push_back(other.log_probability);
    return true;
}

void Recorder::on_end(const engine::Outcome& ended) {
    EXPECT_FALSE(outcome) << "a job ended twice";
    outcome = ended;
}

testing::AssertionResult same_output(const Recorder& got, const Recorder& want) {
    if (!got.outcome || !got.outcome->error.empty())
        return testing::AssertionFailure() << (got.outcome ? got.outcome->error : "it has not ended");
    if (got.tokens.empty() || got.tokens != want.tokens)
        return testing::AssertionFailure()
               << testing::PrintToString(got.tokens) << " is not " << testing::PrintToString(want.tokens);
    if (got.scores.size() != want.scores.size() ||
        std::memcmp(got.scores.data(), want.scores.data(), std::span(got.scores).size_bytes()) != 0)
        return testing::AssertionFailure() << "the log-probabilities differ";
    return testing::AssertionSuccess();
}

engine::Job job_for(Tokens prompt, int max_tokens) {
    return {.name = "job",
            .prompt = std::move(prompt),
            .sampling = {.seed = 7},
            .max_tokens = max_tokens,
            .alternatives = 3};
}

Tokens joined(Tokens first, std::span<const engine::Token> second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Tokens first_of(const Tokens& tokens, size_t count) { return joined({}, std::span(tokens).first(count)); }

Served::Served(engine::Engine& engine, engine::ServingOptions options) {
    options.log = [this](std::string_view line) {
        const std::lock_guard lock(mutex_);
        log_.append(line).append("\n");
        logged_.notify_all();
    };
    scheduler_.emplace(engine, options);
}

std::shared_ptr<Recorder> Served::submit(engine::Job job) {
    auto recorder = std::make_shared<Recorder>();
    recorder->ticket = scheduler_->submit(std::move(job), recorder);
    return recorder;
}

void Served::finish() {
    while (scheduler_->advance()) {
    }
}

Recorder Served::ask(engine::Job job) {
    const std::shared_ptr<Recorder> recorder = submit(std::move(job));
    finish();
    return *recorder;
}

Recorder Served::ask_uncached(engine::Job job) {
    job.uses_cache = job.speculates = false;
    return ask(std::move(job));
}

void Served::wait_for_log(std::string_view text) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(logged_.wait_for(lock, std::chrono::minutes(1), [&] { return log_.find(text) != std::string::npos; }))
        << log_;
}

std::string Served::take_log() {
    const std::lock_guard lock(mutex_);
    return std::exchange(log_, "");
}

}  // namespace tandem::test
