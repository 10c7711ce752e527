// One request to the scheduler, which the API calls a job, and what comes back.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/engine/session.h"
#include "tandem/text/guide.h"

namespace tandem::engine {

constexpr int max_alternatives = 20;

// A logit bias.
struct TokenBias {
    Token token;
    float added;  // to its logit
};

struct Job {
    std::string name{};  // for the log
    std::vector<Token> prompt{};
    int shared_length = 0;   // tokens of a prefix that other prompts will share: the system text and the tools
    bool uses_cache = true;  // false neither reads nor writes the prefix cache

    Sampling sampling{};
    std::vector<TokenBias> biases{};
    int max_tokens = std::numeric_limits<int>::max();  // 0 only prefills. The context may lower it
    std::optional<Token> end_token{};
    std::shared_ptr<text::Guide> guide{};  // constrains the output; it runs on the scheduler's thread
    bool speculates = true;                // false decodes one token a step, whatever the engine's drafter

    // Asks for log-probabilities, each with this many of the most likely alternatives.
    std::optional<int> alternatives{};
    bool scores_prompt = false;  // also scores the prompt from its second token, without using cached state

    std::vector<Token> end_tokens{};    // each ends the answer as `end_token` does; see text::Prompt::end_tokens
    std::vector<int> message_starts{};  // the cache keeps snapshots at the last few; see text::Prompt::message_starts
};

struct Likelihood {
    Token token = 0;
    float log_probability = 0;  // under the model's own distribution, before biases, penalties and temperature
};

struct ScoredToken : Likelihood {
    std::vector<Likelihood> alternatives{};  // most likely first
};

// The log-probability of `token` under one row of logits, with the `alternatives` most likely tokens.
TANDEM_API ScoredToken score(std::span<const float> logits, Token token, int alternatives);

// How a job ended. Its times are by the engine's own clock.
struct Outcome {
    Stop stop = Stop::Cancelled;    // also when the listener ended it
    std::string error{};            // not empty if the run failed
    int cached = 0, prefilled = 0;  // prompt tokens
    int generated = 0;              // including the end token
    int decode_steps = 0;
    double queue_seconds = 0;
    double prefill_seconds = 0;  // from leaving the queue to the first token
    double decode_seconds = 0;   // from the first token to the last
    DraftReport draft{};
};

// Called on the scheduler's thread, where every other request waits for it. An exception fails only its own job.
class TANDEM_API Listener {
public:
    virtual ~Listener() = default;

    // Prefill is about to begin, after `cached` tokens were restored from the prefix cache.
    virtual void on_start(int /*cached*/) {}
    virtual void on_prompt_token(const ScoredToken& /*scored*/) {}
    // Gets every token, including the end token, with scores if the job asked for them. Returning false ends the job.
    virtual bool on_token(const ScoredToken& scored) = 0;
    // Comes last, exactly once for each job that was accepted.
    virtual void on_end(const Outcome& outcome) = 0;
};

}  // namespace tandem::engine
